// A launch runs the host instantiation of the kernel's own body.
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>

#include "fakes/nvidia/fake_cuda/block.hpp"
#include "gpu/kernels/movement_bodies.hpp"
#include "gpu/p2p/pattern.hpp"

using namespace fake_cuda;
using namespace rw::gpu;

struct CUfunc_st {
  /// Copies a launch's argument.
  std::function<std::function<void(Block&)>(const void* argument, unsigned threads)> bind;
  unsigned most_threads;
  int room;  ///< That a thread takes, as its launch bounds allow. One that never waits soon gives it back, so it has 0.
  CUcontext loaded_in = nullptr;
};

struct CUmod_st {
  std::map<std::string, CUfunc_st> kernels;
};

namespace {

constexpr std::uint32_t kFatBinaryMagic = 0xBA55ED50;

template <class Argument>
CUfunc_st kernel(void (*body)(Block&, const Argument&), unsigned most_threads, int room) {
  const auto bind = [body](const void* argument, unsigned /*threads*/) {
    return [body, copy = *static_cast<const Argument*>(argument)](Block& block) { body(block, copy); };
  };
  return {bind, most_threads, room};
}

CUfunc_st pattern_kernel() {
  const auto bind = [](const void* argument, unsigned threads) {
    return [threads, call = *static_cast<const p2p::PatternCall*>(argument)](Block& block) {
      for (unsigned i = block.block() * threads; i < (block.block() + 1) * threads; ++i) {
        block.store(reinterpret_cast<kernels::Vector*>(call.target + i),
                    std::bit_cast<kernels::Vector>(p2p::pattern_word(call.seed, i)));
      }
    };
  };
  return {bind, 1024, 0};
}

std::map<std::string, CUfunc_st> all_kernels() {
  return {{"rw_one_shot", kernel(kernels::one_shot_all_reduce<Block>, kernels::kBlockThreads, 2)},
          {"rw_two_shot", kernel(kernels::two_shot_all_reduce<Block>, kernels::kBlockThreads, 2)},
          {"rw_exchange", kernel(kernels::exchange_parts<Block>, kernels::kBlockThreads, 2)},
          {"rw_transfer", kernel(kernels::send_and_receive<Block>, kernels::kBlockThreads, 1)},
          {"rw_guard", kernel(kernels::guard<Block>, 1, 0)},
          {"rw_fold", kernel(kernels::fold_operands<Block>, kernels::kFoldThreads, 0)},
          {"rw_scale", kernel(kernels::scale_operand<Block>, kernels::kFoldThreads, 0)},
          {"rw_store_pattern", pattern_kernel()}};
}

void take_room(CUcontext context, int room) {
  while (context->room_taken.fetch_add(room) + room > 1024 * machine().multiprocessors && room != 0) {
    context->room_taken -= room;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  FAKE_TRY(check_not_capturing());
  if (std::memcmp(image, &kFatBinaryMagic, sizeof kFatBinaryMagic) != 0) return CUDA_ERROR_INVALID_IMAGE;
  if (std::getenv("FAKE_CUDA_LACKS_KERNELS") != nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (machine().driver_version / 1000 < CUDA_VERSION / 1000) return CUDA_ERROR_INVALID_IMAGE;
  *loaded = new CUmod_st{all_kernels()};
  ++live;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule loaded) {
  FAKE_TRY(check_not_capturing());
  wait_for_gpu();
  delete loaded;
  --live;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* found, CUmodule loaded, const char* name) {
  FAKE_TRY(check_context());
  if (!loaded->kernels.contains(name)) return CUDA_ERROR_NOT_FOUND;
  *found = &loaded->kernels.at(name);
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  FAKE_TRY(check_context());
  wait_for_gpu();
  function->loaded_in = current_context();
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute != CU_FUNC_ATTRIBUTE_NUM_REGS) return CUDA_ERROR_INVALID_VALUE;
  *value = 32;
  return cuFuncLoad(function);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned planes, unsigned threads,
                        unsigned thread_rows, unsigned thread_planes, unsigned shared_bytes, CUstream stream,
                        void** arguments, void** extra) {
  FAKE_TRY(check_context());
  CUcontext context = current_context();
  if (function->loaded_in == nullptr) FAKE_TRY(cuFuncLoad(function));
  if (function->loaded_in != context) return CUDA_ERROR_INVALID_HANDLE;
  ++counts().launches;
  const bool is_plain = rows * planes * thread_rows * thread_planes == 1 && shared_bytes == 0 && extra == nullptr;
  if (!is_plain || blocks == 0 || threads == 0 || threads > function->most_threads) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream,
                 [=, room = function->room * static_cast<int>(threads), body = function->bind(arguments[0], threads)] {
                   const std::vector<Range> reachable = reachable_from(context);
                   const auto run = [&](unsigned index) {
                     Block block(context, reachable, index, blocks);
                     body(block);
                     context->room_taken -= room;
                   };
                   std::vector<std::jthread> others;
                   // CUDA promises no order, so the last comes first.
                   for (unsigned index = blocks; index-- > 0;) {
                     take_room(context, room);
                     room != 0 && index != 0 ? void(others.emplace_back(run, index)) : run(index);
                   }
                 });
}

CUresult cuLaunchCooperativeKernel(CUfunction /*function*/, unsigned /*blocks*/, unsigned /*rows*/, unsigned /*planes*/,
                                   unsigned /*threads*/, unsigned /*thread_rows*/, unsigned /*thread_planes*/,
                                   unsigned /*shared_bytes*/, CUstream /*stream*/, void** /*arguments*/) {
  return CUDA_ERROR_NOT_SUPPORTED;  // As on a GPU without that ability.
}
