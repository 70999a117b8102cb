#pragma once

#include "lib/Serving/Repository/ServedModel.h"

#include <shared_mutex>

namespace weft::serving {

/// The models under a folder, laid out as NAME/VERSION/model.weft.
///
/// A lease keeps a version serving. One that is replaced or unloaded is first hidden from `find`,
/// and destroyed when its last lease ends, so no request is dropped.
class Repository {
public:
  using Lease = std::shared_ptr<ServedModel>;

  struct IndexEntry {
    std::string name, version;
    bool isReady;
    std::string reason;
  };

  Repository(const std::filesystem::path &root, Config defaults, Site &site);
  ~Repository();

  // These take long, and only one thread at a time may call them.

  /// Serves what the model's folder holds now. On any failure, what was served stays.
  void load(const std::string &name);
  void unload(const std::string &name);
  /// Loads every model that was not unloaded, and drops those that are gone. Returns how many
  /// failed.
  size_t scan();
  void unloadAll();

  // Any thread may call these.

  /// With "" for the version, the latest.
  Lease find(std::string_view name, std::string_view version) const;
  /// Every version that is served, of one model or of all.
  std::vector<Lease> list(std::optional<std::string_view> name = {}) const;
  std::vector<IndexEntry> getIndex() const;
  /// From now on no policy waits for more requests.
  void hurry();

private:
  class Tenure;
  using Versions = std::map<int64_t, std::shared_ptr<Tenure>>;

  struct Entry {
    Versions versions;
    /// Why the latest load failed.
    std::string failure;
    bool wasUnloaded = false;
  };

  std::vector<std::string> listFolders() const;
  Versions loadVersions(const std::filesystem::path &folder, const Versions &served) const;
  void replace(const std::string &name, std::optional<Entry> entry);

  std::filesystem::path root;
  Config defaults;
  Site &site;

  /// The thread that loads may read without it.
  mutable std::shared_mutex mutex;
  std::map<std::string, Entry, std::less<>> entries;
  bool isHurried = false;
};

} // namespace weft::serving
