#include "lib/Serving/Support/Text.h"

#include "lib/Serving/Support/Failure.h"

#include <fstream>
#include <sstream>

namespace weft::serving {

std::string readFile(const std::filesystem::path &path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream contents;
  errno = file ? 0 : errno;
  if (!file || (!(contents << file.rdbuf()) && errno != 0))
    fail("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return std::move(contents).str();
}

std::string readText(const std::filesystem::path &path) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  std::string text = readFile(path);
  if (text.find('\0') != std::string::npos)
    fail("{} is not UTF-8 text; if it is UTF-16, save it again as UTF-8", path.string());
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

} // namespace weft::serving
