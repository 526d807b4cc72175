#include "core/sort.h"
#include "ops/boxes/nms/params.h"
#include "select/cpu/suppress.h"
#include "select/rank_key.h"

namespace torch_ops::nms {
namespace {

using namespace select;

std::vector<Keyed> by_falling_score(const Table scores) {
  std::vector<Keyed> ranked(scores.count);
  with_real_type(!fits_float(scores.dtype), [&](auto real) {
    for (int64_t i = 0; i < scores.count; ++i) ranked[i] = {rank_key<decltype(real)>(scores, i), i};
  });
  sort_by_key(ranked);
  return ranked;
}

}  // namespace

void run(const CpuContext&, const Params& params, const MakeResult& make_result) {
  const std::vector<Keyed> ranked = by_falling_score(params.scores);
  std::vector<int64_t> groups(params.groups.data ? ranked.size() : 0);
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = params.group_of(ranked[i].index);
  with_shape(params.is_double(), [&](auto shape) {
    using Shape = decltype(shape);
    const Table table = params.boxes;
    std::vector<Shape> boxes(ranked.size());
    for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = Shape::read(table, ranked[i].index);
    const std::vector<int32_t> ranks =
        suppress(boxes, groups, params.rule<typename Shape::Value>());
    int64_t* result = make_result(ranks.size());
    for (const int32_t rank : ranks) *result++ = ranked[rank].index;
  });
}

}  // namespace torch_ops::nms
