#include "server/halo_messages.h"

#include "server/wire.h"

namespace shardplan {
namespace {

v1::Range write_range(Range range) {
  v1::Range message;
  message.set_begin(range.begin);
  message.set_end(range.end);
  return message;
}

v1::HaloTransfer write_transfer(const HaloTransfer& transfer) {
  v1::HaloTransfer message;
  message.set_position(transfer.position);
  *message.mutable_range() = write_range(transfer.range);
  return message;
}

v1::Window write_window(const Window& window) {
  v1::Window message;
  message.set_kernel(window.kernel);
  message.set_stride(window.stride);
  message.set_dilation(window.dilation);
  message.set_pad_before(window.pad_before);
  return message;
}

}  // namespace

v1::Halo to_message(const Halo& halo, int dim, int64_t position) {
  const HaloLengths lengths = halo_lengths(halo, position);
  v1::Halo message;
  message.set_dim(dim);
  message.set_position(position);
  message.set_left(lengths.left);
  message.set_right(lengths.right);
  message.set_send_left(lengths.send_left);
  message.set_send_right(lengths.send_right);
  message.set_pad_left(halo.pad_left);
  message.set_pad_right(halo.pad_right);
  *message.mutable_held() = write_range(halo.held);
  *message.mutable_needed() = write_range(halo.needed);
  *message.mutable_output() = write_range(halo.output);
  fill(message.mutable_receives(), halo.receives, write_transfer);
  fill(message.mutable_sends(), halo.sends, write_transfer);
  return message;
}

v1::HaloExchange to_message(const HaloExchange& exchange, const DeviceMatrix& matrix) {
  const WindowedSplit& split = exchange.split;
  v1::HaloExchange message;
  message.set_dim(exchange.dim);
  *message.mutable_window() = write_window(split.window);
  message.set_input_length(split.input_length);
  message.set_output_length(split.output_length);
  for (const Cut& cut : split.cuts) message.add_axes(matrix.axes[cut.axis].name);
  message.set_bytes(exchange.bytes);
  int64_t position = 0;
  for (const Halo& halo : halos_of(split)) {
    *message.add_shards() = to_message(halo, exchange.dim, position++);
  }
  return message;
}

}  // namespace shardplan
