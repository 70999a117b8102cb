#include "lib/Tools/Records.h"

#include "lib/Tools/Failure.h"
#include "lib/Tools/Output.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace weft::tools {

tuning::Record readRecords(ArrayRef<std::string> paths) {
  tuning::Record merged;
  for (const std::string &path : paths) {
    ErrorOr<std::unique_ptr<MemoryBuffer>> file = MemoryBuffer::getFile(path);
    if (!file)
      fail("cannot read {0}: {1}", path, file.getError().message());
    Expected<tuning::Record> record = tuning::Record::parse((*file)->getBuffer());
    if (Error error = record ? merged.merge(*record) : record.takeError())
      fail("cannot use the tuning record {0}: {1}", path, toString(std::move(error)));
  }
  return merged;
}

size_t RecordAdvisor::operator()(const Question &question) const {
  Count &count = question.kernel ? state->schedules : state->joins;
  ++count.asked;
  count.timed += state->record.findFastest(question).has_value();
  return state->record.advise(question);
}

std::string RecordAdvisor::summarize() const {
  const auto &[record, joins, schedules] = *state;
  if (joins.timed + schedules.timed == 0)
    return "warning: the tuning record has no times for this model with these targets, sizes and "
           "precision; a record from the emulator has none at all";
  return formatv("tuning: the record has times for the joins of {0} of {1}, and for {2} of {3}",
                 joins.timed, formatCount(joins.asked, "variant"), schedules.timed,
                 formatCount(schedules.asked, "schedule"));
}

} // namespace weft::tools
