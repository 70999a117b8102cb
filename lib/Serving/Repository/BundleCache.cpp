#include "lib/Serving/Repository/BundleCache.h"

#include "lib/Serving/Support/Failure.h"
#include "lib/Serving/Support/Text.h"

#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>
#include <sys/stat.h>

namespace weft::serving {
namespace {

namespace fs = std::filesystem;

class Digest {
public:
  Digest() { XXH3_128bits_reset(&state); }

  void add(std::string_view text) {
    size_t size = text.size();
    XXH3_128bits_update(&state, &size, sizeof size);
    XXH3_128bits_update(&state, text.data(), size);
  }

  void addContents(const fs::path &path) {
    std::ifstream file(path, std::ios::binary);
    std::string chunk(1 << 20, '\0');
    while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0)
      add(std::string_view(chunk).substr(0, file.gcount()));
  }

  std::string finish() const {
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return std::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

private:
  XXH3_state_t state{};
};

/// Beside the compiler's own cache of kernels.
fs::path getCacheFolder() {
  for (auto [variable, below] : {std::pair("WEFT_CACHE_DIR", "bundles"),
                                 {"XDG_CACHE_HOME", "weft/bundles"},
                                 {"HOME", ".cache/weft/bundles"}})
    if (const char *folder = std::getenv(variable); folder && *folder)
      return fs::absolute(folder) / below;
  fail("there is nowhere to keep compiled models; set WEFT_CACHE_DIR to a writable folder");
}

/// A new folder in the cache, from which finished files are renamed.
class Scratch {
public:
  explicit Scratch(const fs::path &cache) {
    std::error_code error;
    create_directories(cache, error);
    std::string name = cache / "compiling-XXXXXX";
    if (error || !mkdtemp(name.data()))
      fail("cannot write to {}: {}; set WEFT_CACHE_DIR to a writable folder", cache.string(),
           error ? error.message() : std::generic_category().message(errno));
    path = name;
  }
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  fs::path path;
};

/// Of a file, or of the link to it if that is later. Unlike the time of writing, no program can set
/// it back.
std::pair<time_t, long> getChangeTime(const fs::path &path) {
  struct stat file{}, link{};
  stat(path.c_str(), &file);
  lstat(path.c_str(), &link);
  return std::max(std::pair(file.st_ctim.tv_sec, file.st_ctim.tv_nsec),
                  std::pair(link.st_ctim.tv_sec, link.st_ctim.tv_nsec));
}

/// The compiler ends a depfile with an empty rule for each source.
std::vector<fs::path> readSources(const fs::path &depfile) {
  std::istringstream lines(readFile(depfile));
  std::vector<fs::path> sources;
  for (std::string line; std::getline(lines, line);) {
    if (!line.ends_with(": "))
      continue;
    std::string path;
    for (size_t index = 0; index + 2 < line.size(); ++index) {
      index += line[index] == '\\' || line[index] == '$';
      path += line[index];
    }
    sources.emplace_back(path);
  }
  return sources;
}

std::string hashCommand(const CompileJob &job) {
  Digest digest;
  digest.addContents(job.compiler);
  // Where these lead decides where the compiler looks for every other file.
  for (const fs::path &path : {job.folder, job.model.parent_path(), job.model})
    digest.add(weakly_canonical(path).string());
  // A new file may hide external data of the same name elsewhere.
  for (const fs::path &path : std::set<fs::path>(fs::recursive_directory_iterator(job.folder), {}))
    if (path.filename() != "policy.json")
      digest.add(path.lexically_relative(job.folder).string());
  for (const std::string &argument : job.arguments)
    digest.add(argument);
  return digest.finish();
}

std::string nameBundle(const std::string &command, const std::vector<fs::path> &sources) {
  Digest digest;
  digest.add(command);
  for (const fs::path &source : sources) {
    digest.add(source.string());
    digest.addContents(source);
  }
  return digest.finish() + ".weft";
}

} // namespace

Snapshot::Snapshot(std::vector<fs::path> given) : paths(std::move(given)) {
  for (const fs::path &path : paths)
    if (struct stat status{}; stat(path.c_str(), &status) == 0)
      stamp += std::format("{} {} {}.{}\n", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec);
}

Compiled findOrCompile(const CompileJob &job,
                       const std::function<void(std::vector<std::string>)> &compile) {
  constexpr int kAttempts = 3;
  fs::path cache = getCacheFolder();
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::string command = hashCommand(job);
    fs::path depfile = cache / (command + ".d");
    if (exists(depfile)) {
      Snapshot sources(readSources(depfile));
      if (fs::path bundle = cache / nameBundle(command, sources.paths); exists(bundle))
        return {bundle, sources};
    }

    Scratch scratch(cache);
    auto began = getChangeTime(scratch.path);
    compile({"-o", scratch.path / "model.weft", "--depfile", scratch.path / "model.d"});
    Snapshot sources(readSources(scratch.path / "model.d"));
    fs::path bundle = cache / nameBundle(command, sources.paths);
    // What was hashed must be what was compiled, or the wrong bundle would be found for ever. A
    // time that is still to come is from another machine's clock, and says nothing.
    auto ended = getChangeTime(Scratch(cache).path);
    auto hasChanged = [&](const fs::path &source) {
      return began <= getChangeTime(source) && getChangeTime(source) <= ended;
    };
    if (std::ranges::any_of(sources.paths, hasChanged) || hashCommand(job) != command)
      continue;
    rename(scratch.path / "model.weft", bundle);
    rename(scratch.path / "model.d", depfile);
    return {bundle, sources};
  }
  fail("{} keeps changing while it is compiled", job.model.string());
}

} // namespace weft::serving
