#pragma once

#include "base/bytes.h"
#include "formats/mnn/fields.h"

// Fields that a later MNN has added. MNN writes every scalar, so a new one appears in each op of
// its type; zero means that the model does not use it. Skipping one that is set could change
// results without any sign.

namespace minnow::mnn {

/// Throws kUnsupported if the op, or a table inside it, has a field that the schema lacks and that
/// is not zero. `file` is the verified graph that holds the op.
void refuse_later_fields(const schema::Op& op, const Bytes& file);

/// The same for the root table alone.
void refuse_later_fields(const schema::Net& net, const Bytes& file);

}  // namespace minnow::mnn
