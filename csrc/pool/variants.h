// The kinds of pooling that the separable traversal cannot do. They take a bin at a time.
#pragma once

#include "pool/params.h"

namespace torch_ops::pool {

// Averages rotated boxes, which have five columns.
void run_rotated(const CpuContext& context, const Params& params,
                 const std::vector<BoxRows>& boxes);
void run_rotated(const CudaContext& context, const Params& params,
                 const std::vector<BoxRows>& boxes);

// Position-sensitive pooling. params.channels counts the result's, and bin b of its channel c reads
// channel c * bins + b of the map.
void run_sensitive(const CpuContext& context, const Params& params,
                   const std::vector<BoxRows>& boxes);
void run_sensitive(const CudaContext& context, const Params& params,
                   const std::vector<BoxRows>& boxes);

}  // namespace torch_ops::pool
