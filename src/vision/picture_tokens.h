#pragma once

#include "text/tokenizer/tokenizer.h"

namespace minnow::vision {

/// The tokens with which a model frames a picture. Each is -1 if its files name none.
struct PictureTokens {
  text::TokenId start = -1;
  text::TokenId pad = -1;  // The id of each row that the tower fills.
  text::TokenId end = -1;
};

}  // namespace minnow::vision
