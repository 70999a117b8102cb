// What the server does, whichever protocol asks. Any thread may call it.
#pragma once

#include "lib/Serving/Engine/MemoryBudget.h"
#include "lib/Serving/Repository/Repository.h"

namespace boost::asio {
class thread_pool;
}

namespace weft::serving {

/// One request, from its decoding until its reply has been sent.
class Inference {
public:
  using Callback = std::function<void(const std::shared_ptr<Inference> &)>;

  explicit Inference(MemoryBudget &budget) : memory(budget) {}

  /// Call once. It has `encode` write the reply, unless the request has failed; counts the request;
  /// and lets go of the model, so that a client who reads slowly cannot hold up an unload.
  const std::optional<Failure> &conclude(const std::function<void(const ServedModel &)> &encode);

  /// About how many they take in the reply.
  size_t countOutputBytes() const;

  Request request;
  MemoryBudget::Share memory;

private:
  friend class Service;
  Repository::Lease model;
};

class Service {
public:
  Service(Repository &repository, const Site &site, MemoryBudget &budget, bool allowsControl);
  ~Service();

  /// Calls `decode` before it returns, and `done` once, on any thread, whatever fails.
  void infer(std::string_view name, std::string_view version,
             const std::function<void(Request &)> &decode, const Inference::Callback &done);

  /// False once only a restart can help: a model has lost all its devices.
  bool isLive() const;
  /// After the first scan, before draining, and while it is live.
  bool isReady() const;
  bool isReady(std::string_view name, std::string_view version) const;

  enum class Action { Load, Unload };
  using ControlCallback = std::function<void(const std::optional<Failure> &)>;
  /// These two run in turn on a thread of their own, which also calls `done`.
  void control(Action action, std::string name, std::span<const std::string> parameters,
               ControlCallback done);
  /// `done` gets the number of models that failed, and says whether to become ready.
  void scan(std::function<bool(size_t)> done);

  /// No longer ready, and no policy waits. Requests are still served.
  void beginDraining();
  /// Unloads every model, after the last request. Does nothing and is false if one is still
  /// loading.
  bool close();

  Repository &repository;
  const Site &site;
  MemoryBudget &budget;

private:
  void runInTurn(std::function<void()> task);

  bool allowsControl;
  std::atomic<bool> hasScanned = false, isDraining = false;
  std::atomic<int> unfinishedTasks = 0;
  std::unique_ptr<boost::asio::thread_pool> controller;
};

} // namespace weft::serving
