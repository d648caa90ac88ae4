#pragma once

#include <string_view>

#include "server/call.h"

// The routes that describe the server and run no model.

namespace minnow::server {

/// A model's name follows it.
constexpr std::string_view kModelPath = "/v1/models/";

void list_models(Call& call, const Field& body);
void show_model(Call& call, const Field& body);
void show_health(Call& call, const Field& body);
void show_metrics(Call& call, const Field& body);

}  // namespace minnow::server
