#include "lib/Serving/Protocol/Metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace weft::serving {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

/// Built from the statistics at each scrape, so that a request is counted in one place only.
class Scrape {
public:
  void addModel(ServedModel &model) {
    Statistics::Totals totals = model.getStatistics().read();
    Scheduler::TenantStatus status = model.getStatus();
    labels = {{"model", model.name}, {"version", model.version}};
    count("nv_inference_request_success", "Requests that succeeded", totals.succeeded.count);
    count("nv_inference_request_failure", "Requests that failed", totals.failed.count);
    count("nv_inference_count", "Rows computed", totals.rows);
    count("nv_inference_exec_count", "Batches computed", totals.batches);
    gauge("nv_inference_pending_request_count", "Requests in the queue", status.queued);

    count("nv_inference_request_duration_us", "Time in all parts of the server",
          1e3 * totals.succeeded.getTotalMs());
    auto time = [&](const char *name, const char *help, Part part) {
      count(name, help, 1e3 * totals.succeeded.spentMs[part]);
    };
    time("weft_decode_duration_us", "Time decoding", kDecode);
    time("nv_inference_queue_duration_us", "Time waiting for a batch and a device", kQueue);
    time("nv_inference_compute_input_duration_us", "Time copying inputs", kCopyIn);
    time("nv_inference_compute_infer_duration_us", "Time computing", kCompute);
    time("nv_inference_compute_output_duration_us", "Time copying outputs", kCopyOut);
    time("weft_encode_duration_us", "Time encoding", kEncode);

    count("weft_requests_refused", "Requests that failed for want of room or time", totals.refused);
    gauge("weft_rows_per_second", "The rate of arrivals", status.rowsPerSecond);
    if (model.getConfig().policy == "smdp")
      gauge("weft_load", "The rate of arrivals over the capacity", status.load);
    labels.push_back({"size", ""});
    for (const auto &[size, tally] : totals.byBatchSize) {
      labels.back().value = std::to_string(size);
      count("weft_batches", "Batches computed, by their rows", tally.count);
    }
  }

  void addDevice(const Device &device, const Scheduler::DeviceStatus &status) {
    labels = {{"device", status.name}};
    gauge("weft_device_up", "0 once the device has failed", !status.hasFailed);
    count("weft_device_batches", "Batches run", status.batches);
    count("weft_device_busy_seconds", "Time computing", 1e-3 * status.busyMs);
    // A card that is listed again would be counted twice.
    if (device.energy && status.name == device.name)
      if (std::optional<double> energyMj = device.energy->readMj())
        count("nv_energy_consumption", "Joules since the driver was loaded", 1e-3 * *energyMj);
  }

  std::string serialize() const { return prometheus::TextSerializer().Serialize(families); }

private:
  void count(const char *name, const char *help, double value) {
    add(name, help, MetricType::Counter).counter.value = value;
  }
  void gauge(const char *name, const char *help, double value) {
    add(name, help, MetricType::Gauge).gauge.value = value;
  }

  prometheus::ClientMetric &add(const char *name, const char *help, MetricType type) {
    auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
    if (family == families.end())
      family = families.insert(family, {name, help, type});
    return family->metric.emplace_back(prometheus::ClientMetric{.label = labels});
  }

  Labels labels;
  std::vector<prometheus::MetricFamily> families;
};

} // namespace

void routeMetrics(const Service &service, const HttpRequest &request, const Respond &respond) {
  if (request.method != "GET" || request.target.substr(0, request.target.find('?')) != "/metrics")
    fail<Cause::NotFound>("this port serves only GET /metrics");
  Scrape scrape;
  for (const Repository::Lease &model : service.repository.list())
    scrape.addModel(*model);
  for (size_t index = 0; const auto &status : service.site.scheduler.getDevices())
    scrape.addDevice(service.site.devices[index++], status);
  respond(
      [text = scrape.serialize()] {
        return HttpResponse{.body = text, .contentType = "text/plain; version=0.0.4"};
      },
      0);
}

} // namespace weft::serving
