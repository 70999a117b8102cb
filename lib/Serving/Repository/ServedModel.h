#pragma once

#include "lib/Serving/Engine/Scheduler.h"
#include "lib/Serving/Repository/BundleCache.h"
#include "lib/Serving/Repository/Config.h"

namespace weft::serving {

/// What a server's models share.
struct Site {
  explicit Site(std::vector<Device> devices);

  std::vector<Device> devices;
  Scheduler scheduler;
  std::filesystem::path compiler;
  /// For all the instances of a model on the CPU together. 0 is one for each CPU.
  size_t threads = 0;
};

/// One version of a model, on its devices and known to the scheduler.
class ServedModel {
public:
  /// `folder` is NAME/VERSION.
  static std::unique_ptr<ServedModel> load(const std::filesystem::path &folder, Config config,
                                           Site &site);
  /// Every request that it was given must be done.
  ~ServedModel();

  /// As `Layout::admit`, from the shapes that clients use.
  void admit(Request &request) const;
  /// Gives the outputs the shapes that clients use.
  void present(Request &request) const;

  /// As `Scheduler::submit`.
  void submit(Request &request);
  void hurry() { site.scheduler.hurry(*tenant); }
  Scheduler::TenantStatus getStatus() const { return site.scheduler.getStatus(*tenant); }

  /// A device and its number of instances.
  using Assignment = std::pair<const Device *, int>;

  const std::string name, version;
  /// The ports, with the shapes that clients use.
  std::vector<Layout::Port> inputs, outputs;
  std::filesystem::path file;
  /// What it was compiled from, if it was.
  Snapshot sources;

  /// With the policy and the maximum delay that are in force.
  const Config &getConfig() const { return config; }
  const Layout &getLayout() const { return layout; }
  std::span<const Assignment> getAssignments() const { return assignments; }
  Statistics &getStatistics() { return statistics; }

private:
  /// A file that is mapped would change under the running model when someone copies over it.
  class PrivateBundle {
  public:
    explicit PrivateBundle(const std::filesystem::path &path);
    const Bundle &get() const { return *bundle; }

  private:
    std::unique_ptr<std::byte, decltype(&std::free)> bytes{nullptr, std::free};
    std::optional<Bundle> bundle;
  };

  ServedModel(const std::filesystem::path &folder, Config config, Site &site);

  std::vector<Assignment> assignDevices() const;
  std::filesystem::path findBundle(const std::filesystem::path &folder);
  Layout layOut();
  void loadOnDevices();
  void checkIndependence() const;
  void describePorts();
  void warnOfDifferences() const;
  std::vector<Deployment::Placement> createRunners() const;

  Site &site;
  Config config;
  std::vector<Assignment> assignments;
  PrivateBundle bundle;
  Layout layout;
  std::list<LoadedModel> loaded;
  Statistics statistics;
  Scheduler::Tenant *tenant = nullptr;
};

} // namespace weft::serving
