// What libFuzzer calls and offers, and a file for the readers that take a path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <unistd.h>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t mostBytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t mostBytes);
}
// NOLINTEND(readability-identifier-naming)

namespace weft {

/// It is alone in its folder, so external data can name nothing else.
class InputFile {
public:
  InputFile(std::string_view name, std::string_view bytes)
      : path(std::filesystem::temp_directory_path() / ("weft-fuzz-" + std::to_string(getpid())) /
             name) {
    std::filesystem::create_directory(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
  }
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile() {
    std::error_code ignored;
    std::filesystem::remove_all(path.parent_path(), ignored);
  }

  std::string getPath() const { return path; }

private:
  std::filesystem::path path;
};

} // namespace weft
