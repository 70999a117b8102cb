// The answers that describe the server and its models, for both protocols.
#pragma once

#include "lib/Serving/Protocol/Inference.pb.h"
#include "lib/Serving/Repository/Repository.h"

namespace weft::serving {

inference::ServerDescription describeServer();
inference::ModelDescription describeModel(const Repository &repository, std::string_view name,
                                          std::string_view version);
/// The configuration that is in force, which need not be the file's.
inference::ConfigReply describeConfig(const ServedModel &model);
/// With "" for the name or the version, of all.
inference::StatisticsReply describeStatistics(const Repository &repository, std::string_view name,
                                              std::string_view version);
inference::IndexReply describeIndex(const Repository &repository, bool onlyReady);

} // namespace weft::serving
