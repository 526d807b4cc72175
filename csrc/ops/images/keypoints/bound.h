// A node's bound, for scalars and vectors. It has no include guard: each instruction set and CUDA
// include it in a namespace of their own.
//
// A cell is a Bezier patch, which stays below the largest of its 16 control points. With A = -0.75,
// those next to a node differ from it by a quarter of its central difference along x, along y, or
// both and a sixteenth of the mixed one.

template <class V>
TORCH_OPS_INLINE V magnitude(V value) {
  return value > -value ? value : -value;
}

// at(dy, dx) reads the map around the node. Next to NaN or inf, the bound is inf.
template <class At>
TORCH_OPS_INLINE auto node_bound(At at) {
  using V = decltype(at(0, 0));
  const V along_x = at(0, 1) - at(0, -1), along_y = at(1, 0) - at(-1, 0);
  const V mixed = (at(1, 1) - at(1, -1)) - (at(-1, 1) - at(-1, -1));
  const V rise = (magnitude(along_x) + magnitude(along_y) + magnitude(mixed) * 0.25f) * 0.25f;
  const V bound = at(0, 0) + rise + (magnitude(at(0, 0)) + 4 * rise) * kRounding;
  return bound < INFINITY ? bound : V{} + INFINITY;
}
