// Messages and whole files.
#pragma once

#include <cstdio>
#include <filesystem>
#include <format>
#include <functional>

namespace weft::serving {

/// A line on standard error, which other threads' lines do not break.
template <typename... Values>
void say(std::format_string<Values...> format, Values &&...values) {
  std::fputs((std::format(format, std::forward<Values>(values)...) + '\n').c_str(), stderr);
}

template <typename Range, typename Project = std::identity>
std::string join(const Range &items, std::string_view separator = ", ", Project project = {}) {
  std::string text;
  for (std::string_view before; const auto &item : items) {
    text += std::format("{}{}", before, std::invoke(project, item));
    before = separator;
  }
  return text;
}

std::string readFile(const std::filesystem::path &path);

/// The same, less the byte-order mark that some editors write.
std::string readText(const std::filesystem::path &path);

} // namespace weft::serving
