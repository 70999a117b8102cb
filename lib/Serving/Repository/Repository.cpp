#include "lib/Serving/Repository/Repository.h"

#include "lib/Serving/Support/Text.h"

#include <simdjson.h>

#include <charconv>
#include <future>
#include <ranges>
#include <set>

namespace weft::serving {
namespace {

namespace fs = std::filesystem;

/// Only as `std::to_string` writes it, so that no two folders are one version.
std::optional<int64_t> parseVersion(std::string_view text) {
  int64_t version = -1;
  std::from_chars(text.data(), text.data() + text.size(), version);
  return version >= 0 && std::to_string(version) == text ? std::optional(version) : std::nullopt;
}

std::vector<int64_t> selectVersions(const fs::path &folder, const Config &config) {
  std::set<int64_t, std::greater<>> present;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder))
    if (auto version = parseVersion(entry.path().filename().string());
        version && entry.is_directory())
      present.insert(*version);
  if (present.empty() && parseVersion(folder.filename().string()))
    fail("{} looks like a version's folder; --model-repository takes the folder above the model's",
         folder.string());
  if (present.empty())
    fail("{} has no folder for a version; the model belongs in {}", folder.string(),
         (folder / "1").string());
  for (int64_t version : config.versions)
    if (!present.contains(version))
      fail("version_policy lists version {}, which {} lacks", version, folder.string());
  if (!config.versions.empty())
    return config.versions;
  return {present.begin(),
          std::next(present.begin(), std::min(present.size(), config.latestVersions))};
}

/// A version's files, and its model's configuration.
Snapshot takeSnapshot(const fs::path &versionFolder) {
  std::vector<fs::path> paths(fs::recursive_directory_iterator(versionFolder), {});
  std::ranges::sort(paths);
  paths.push_back(versionFolder.parent_path() / "config.pbtxt");
  return Snapshot(paths);
}

void announce(const ServedModel &model) {
  int maxBatch = model.getLayout().maxBatch;
  say("serving {} version {} on {}: {}, from {}", model.name, model.version,
      join(model.getAssignments(), ", ", [](const auto &one) { return one.first->name; }),
      maxBatch > 0 ? std::format("batches of up to {}, by {}", maxBatch, model.getConfig().policy)
                   : "not batched",
      model.file.filename().string());
}

} // namespace

/// Owns a version, and ends only after its leases have.
class Repository::Tenure {
public:
  Tenure(const fs::path &folder, const Config &config, Site &site)
      : folder(folder), files(takeSnapshot(folder)),
        model(ServedModel::load(folder, config, site)) {
    std::promise<void> promise;
    ended = promise.get_future();
    lease =
        Lease(model.get(), [promise = std::move(promise)](auto) mutable { promise.set_value(); });
  }

  ~Tenure() {
    model->hurry();
    lease.reset();
    ended.wait();
  }

  bool isCurrent() const { return takeSnapshot(folder) == files && model->sources.isCurrent(); }

  Lease lease;

private:
  fs::path folder;
  Snapshot files;
  std::unique_ptr<ServedModel> model;
  std::future<void> ended;
};

Repository::Repository(const fs::path &root, Config defaults, Site &site)
    : root(root), defaults(std::move(defaults)), site(site) {
  listFolders();
}

Repository::~Repository() = default;

/// A name is only ever compared with these, so no name can lead out of the repository.
std::vector<std::string> Repository::listFolders() const {
  std::error_code error;
  fs::directory_iterator folders(root, error);
  if (error)
    fail<Cause::Unavailable>("cannot read the model repository {}: {}", root.string(),
                             error.message());
  std::vector<std::string> names;
  for (const fs::directory_entry &entry : folders)
    if (std::string name = entry.path().filename();
        entry.is_directory(error) && !name.starts_with('.') && name != "lost+found")
      names.push_back(name);
  std::ranges::sort(names);
  return names;
}

//===- Loading --------------------------------------------------------------------------------===//

void Repository::load(const std::string &name) {
  if (!std::ranges::count(listFolders(), name))
    fail<Cause::NotFound>("the repository has no model '{:.200}'", name);
  Entry entry = entries.contains(name) ? entries.at(name) : Entry();
  entry.wasUnloaded = false;
  entry.failure.clear();
  try {
    if (!simdjson::validate_utf8(name))
      fail("the name of its folder is not UTF-8, so no client could ask for it");
    entry.versions = loadVersions(root / name, entry.versions);
  } catch (const std::exception &error) {
    entry.failure = error.what();
  }
  std::string failure = entry.failure;
  replace(name, std::move(entry));
  if (!failure.empty())
    fail("cannot load {}: {}", name, failure);
}

Repository::Versions Repository::loadVersions(const fs::path &folder,
                                              const Versions &served) const {
  Config config = defaults.readOver(folder);
  Versions versions;
  std::vector<Lease> added;
  for (int64_t version : selectVersions(folder, config)) {
    fs::path versionFolder = folder / std::to_string(version);
    if (auto old = served.find(version); old != served.end() && old->second->isCurrent())
      versions.insert(*old);
    else if (!versions.contains(version))
      added.push_back(
          (versions[version] = std::make_shared<Tenure>(versionFolder, config, site))->lease);
  }
  for (const Lease &model : added)
    announce(*model);
  return versions;
}

void Repository::unload(const std::string &name) {
  if (!entries.contains(name) && !std::ranges::count(listFolders(), name))
    fail<Cause::NotFound>("the repository has no model '{:.200}'", name);
  replace(name, Entry{.wasUnloaded = true});
  say("unloaded {}", name);
}

size_t Repository::scan() {
  std::vector<std::string> names = listFolders(), gone;
  for (const std::string &name : std::views::keys(entries))
    if (!std::ranges::binary_search(names, name))
      gone.push_back(name);
  for (const std::string &name : gone) {
    replace(name, std::nullopt);
    say("unloaded {}, whose folder is gone", name);
  }

  size_t failures = 0;
  for (const std::string &name : names) {
    try {
      if (!entries.contains(name) || !entries.at(name).wasUnloaded)
        load(name);
    } catch (const Failure &failure) {
      say("error: {}", failure.what());
      ++failures;
    }
  }
  return failures;
}

void Repository::unloadAll() {
  while (!entries.empty())
    replace(std::string(entries.begin()->first), std::nullopt);
}

void Repository::replace(const std::string &name, std::optional<Entry> entry) {
  // It waits for its leases, so it must end after the lock does.
  decltype(entries)::node_type old;
  std::scoped_lock lock(mutex);
  old = entries.extract(name);
  if (!entry)
    return;
  if (isHurried)
    for (const auto &tenure : std::views::values(entry->versions))
      tenure->lease->hurry();
  entries.emplace(name, std::move(*entry));
}

void Repository::hurry() {
  {
    std::scoped_lock lock(mutex);
    isHurried = true;
  }
  for (const Lease &model : list())
    model->hurry();
}

//===- Finding --------------------------------------------------------------------------------===//

Repository::Lease Repository::find(std::string_view name, std::string_view version) const {
  std::shared_lock lock(mutex);
  auto found = entries.find(name);
  if (found == entries.end())
    fail<Cause::NotFound>("no model '{:.200}' is loaded", name);
  const auto &[versions, failure, wasUnloaded] = found->second;
  if (versions.empty())
    fail<Cause::NotFound>("the model '{}' {}", name,
                          wasUnloaded ? "was unloaded" : "failed to load: " + failure);
  if (version.empty())
    return versions.rbegin()->second->lease;
  auto tenure = versions.find(parseVersion(version).value_or(-1));
  if (tenure == versions.end())
    fail<Cause::NotFound>("the model '{}' has no version '{:.20}' loaded; it has {}", name, version,
                          join(std::views::keys(versions)));
  return tenure->second->lease;
}

std::vector<Repository::Lease> Repository::list(std::optional<std::string_view> wanted) const {
  std::shared_lock lock(mutex);
  std::vector<Lease> leases;
  for (const auto &[name, entry] : entries)
    if (!wanted || name == *wanted)
      for (const auto &tenure : std::views::values(entry.versions))
        leases.push_back(tenure->lease);
  return leases;
}

std::vector<Repository::IndexEntry> Repository::getIndex() const {
  std::vector<std::string> folders = listFolders();
  std::set<std::string> names(folders.begin(), folders.end());
  std::shared_lock lock(mutex);
  std::ranges::copy(std::views::keys(entries), std::inserter(names, names.end()));
  std::erase_if(names, [](const std::string &name) { return !simdjson::validate_utf8(name); });

  std::vector<IndexEntry> index;
  for (const std::string &name : names) {
    auto found = entries.find(name);
    if (found == entries.end()) {
      index.push_back({name, "", false, "not loaded"});
      continue;
    }
    const Entry &entry = found->second;
    if (entry.versions.empty())
      index.push_back({name, "", false, entry.wasUnloaded ? "unloaded" : entry.failure});
    for (const auto &tenure : std::views::values(entry.versions)) {
      bool isReady = tenure->lease->getStatus().healthyDevices > 0;
      index.push_back({name, tenure->lease->version, isReady,
                       isReady ? entry.failure : "every device of the model has failed"});
    }
  }
  return index;
}

} // namespace weft::serving
