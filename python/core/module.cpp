// rankwire._core: the C API, with addresses as integers. It knows nothing of torch. _core.pyi describes it.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "handle.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace rw::python {
namespace {

/// In place of a stream: start the call on host memory, and return its request.
constexpr std::intptr_t kBackground = -1;

template <class Pointer>
Pointer pointer_at(std::uintptr_t address) {
  return reinterpret_cast<Pointer>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// How Python passes a parameter of the C API.
template <class C, class PythonType = C>
struct Number {
  using Python = PythonType;
  static C to_c(Python value, const Handle& /*handle*/) { return static_cast<C>(value); }
};

struct Address {
  using Python = std::uintptr_t;
  static void* to_c(Python address, const Handle& /*handle*/) { return pointer_at<void*>(address); }
};

struct PerRank {
  using Python = const std::vector<std::size_t>&;
  static const std::size_t* to_c(Python table, const Handle& handle) {
    if (table.empty()) return nullptr;
    if (std::ssize(table) != rw_comm_size(handle.get()))
      throw nb::value_error("the table needs an entry for each rank");
    return table.data();
  }
};

using Count = Number<std::size_t>;
using Rank = Number<int>;
using Type = Number<rw_dtype, int>;
using Op = Number<rw_op, int>;

template <auto OnStream, auto InBackground, class... Parameters>
std::uintptr_t move_data(const Handle& handle, typename Parameters::Python... arguments, std::intptr_t stream) {
  rw_request* request = nullptr;
  if (stream == kBackground) {
    handle.call(InBackground, Parameters::to_c(arguments, handle)..., &request);
  } else {
    handle.call(OnStream, Parameters::to_c(arguments, handle)..., pointer_at<void*>(stream));
  }
  return reinterpret_cast<std::uintptr_t>(request);
}

/// The store's callbacks have no way to raise, so the library reports a failure in its own words.
template <class Body>
int with_store(void* context, Body body) {
  const nb::gil_scoped_acquire acquired;
  try {
    body(nb::handle(static_cast<PyObject*>(context)));
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

int store_set(void* context, const char* key, const void* value, std::size_t bytes) {
  return with_store(context, [&](nb::handle store) { store.attr("set")(key, nb::bytes(value, bytes)); });
}

int store_get(void* context, const char* key, void* value, std::size_t capacity, std::size_t* bytes, double timeout) {
  return with_store(context, [&](nb::handle store) {
    const auto found = nb::cast<nb::bytes>(store.attr("get")(key, timeout));
    *bytes = found.size();
    std::memcpy(value, found.data(), std::min(capacity, found.size()));
  });
}

Handle create(int rank, int size, double timeout, nb::handle store, const nb::dict& settings) {
  rw_options options = RW_OPTIONS_INIT;
  options.rank = rank;
  options.size = size;
  options.timeout = timeout;
  if (!store.is_none()) options.store = {store.ptr(), store_set, store_get};

  const std::pair<std::string_view, const char**> fields[] = {
      {"transport", &options.transport},     {"fallback", &options.fallback},     {"reduction", &options.reduction},
      {"schedule", &options.schedule},       {"master", &options.master},         {"job_id", &options.job_id},
      {"adapters", &options.adapters},       {"interfaces", &options.interfaces}, {"device", &options.device},
      {"secret_file", &options.secret_file},
  };
  for (const auto [key, value] : settings) {
    const auto name = nb::cast<std::string>(key);
    const auto* field = std::ranges::find(fields, name, [](const auto& entry) { return entry.first; });
    if (field == std::end(fields)) throw nb::type_error((name + " is not a setting").c_str());
    if (!nb::isinstance<nb::str>(value)) throw nb::type_error((name + " must be a string").c_str());
    *field->second = nb::borrow<nb::str>(value).c_str();
  }

  rw_comm* comm = nullptr;
  {
    const nb::gil_scoped_release released;
    throw_if_failed(nullptr, rw_comm_create(&options, &comm));
  }
  return Handle(comm);
}

std::optional<int> type_of(nb::dlpack::dtype element) {
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return element.code == static_cast<std::uint8_t>(code) && element.bits == bits && element.lanes == 1;
  };
  using enum nb::dlpack::dtype_code;
  if (is(Float, 32)) return RW_F32;
  if (is(Float, 64)) return RW_F64;
  if (is(Float, 16)) return RW_F16;
  if (is(Bfloat, 16)) return RW_BF16;
  if (is(Int, 8)) return RW_I8;
  if (is(UInt, 8)) return RW_U8;
  if (is(Int, 32)) return RW_I32;
  if (is(Int, 64)) return RW_I64;
  return std::nullopt;
}

template <class... Access>
std::tuple<std::uintptr_t, std::size_t, int> describe(nb::handle object) {
  nb::ndarray<nb::c_contig, nb::device::cpu, Access...> array;
  if (!nb::try_cast(object, array, /*convert=*/false)) {
    throw nb::type_error(sizeof...(Access) == 0 ? "an output must be a writable, C-contiguous array in host memory"
                                                : "an input must be a C-contiguous array in host memory");
  }
  const std::optional<int> type = type_of(array.dtype());
  if (!type) throw nb::type_error("an array's elements must be f32, f64, f16, bf16, i8, u8, i32 or i64");
  return {reinterpret_cast<std::uintptr_t>(array.data()), array.size(), *type};
}

void raise_failure(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const nb::object type = nb::module_::import_("rankwire.errors").attr("Error");
    const nb::object message = nb::bytes(failure.message.c_str()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), type(message, static_cast<int>(failure.status), failure.ranks, failure.call).ptr());
  }
}

void bind_communicator(nb::class_<Handle>& type) {
  type.def_static("create", create, "rank"_a, "size"_a, "timeout"_a, "store"_a.none(), "settings"_a)
      .def("close", &Handle::close)
      .def("rank", [](const Handle& handle) { return rw_comm_rank(handle.get()); })
      .def("size", [](const Handle& handle) { return rw_comm_size(handle.get()); })
      .def("former_rank", [](const Handle& handle, int rank) { return rw_comm_former_rank(handle.get(), rank); })
      .def("transport", [](const Handle& handle, int peer) { return rw_comm_transport(handle.get(), peer); })
      .def("abort", [](const Handle& handle, const char* reason) { rw_comm_abort(handle.get(), reason); })
      .def("check", [](const Handle& handle) { throw_if_failed(handle.get(), rw_comm_check(handle.get())); })
      .def("split",
           [](const Handle& handle, int color, int key) {
             rw_comm* child = nullptr;
             handle.call(rw_comm_split, color, key, &child);
             return child != nullptr ? std::optional(Handle(child)) : std::nullopt;
           })
      .def("shrink",
           [](const Handle& handle, const std::vector<int>& excluded) {
             rw_comm* survivors = nullptr;
             handle.call(rw_comm_shrink, excluded.data(), static_cast<int>(excluded.size()), &survivors);
             return Handle(survivors);
           })
      .def("alloc", [](const Handle& handle, std::size_t bytes) {
        void* memory = nullptr;
        handle.call(rw_alloc, std::max<std::size_t>(bytes, 1), &memory);
        return nb::ndarray<nb::memview, std::uint8_t>(memory, {bytes}, handle.owner_of(memory));
      });
}

void bind_calls(nb::class_<Handle>& type) {
  type.def("all_reduce", move_data<rw_all_reduce, rw_iall_reduce, Address, Address, Count, Type, Op>)
      .def("reduce", move_data<rw_reduce, rw_ireduce, Address, Address, Count, Type, Op, Rank>)
      .def("reduce_scatter", move_data<rw_reduce_scatter, rw_ireduce_scatter, Address, Address, Count, Type, Op>)
      .def("broadcast", move_data<rw_broadcast, rw_ibroadcast, Address, Address, Count, Type, Rank>)
      .def("all_gather", move_data<rw_all_gather, rw_iall_gather, Address, Address, Count, Type>)
      .def("all_gather_v", move_data<rw_all_gather_v, rw_iall_gather_v, Address, Address, PerRank, PerRank, Type>)
      .def("all_to_all", move_data<rw_all_to_all, rw_iall_to_all, Address, Address, Count, Type>)
      .def("all_to_all_v",
           move_data<rw_all_to_all_v, rw_iall_to_all_v, Address, PerRank, PerRank, Address, PerRank, PerRank, Type>)
      .def("gather", move_data<rw_gather, rw_igather, Address, Address, Count, Type, Rank>)
      .def("scatter", move_data<rw_scatter, rw_iscatter, Address, Address, Count, Type, Rank>)
      .def("barrier", move_data<rw_barrier, rw_ibarrier>)
      .def("send", move_data<rw_send, rw_isend, Address, Count, Type, Rank>)
      .def("recv", move_data<rw_recv, rw_irecv, Address, Count, Type, Rank>)
      .def("send_recv", move_data<rw_send_recv, rw_isend_recv, Address, Count, Rank, Address, Count, Rank, Type>)
      .def("group_start", [](const Handle& handle) { handle.call(rw_group_start); })
      .def("group_end", [](const Handle& handle) { handle.call(rw_group_end); })
      .def("wait",
           [](const Handle& handle, std::uintptr_t request) { handle.call(rw_wait, pointer_at<rw_request*>(request)); })
      .def("test", [](const Handle& handle, std::uintptr_t request) {
        int done = 0;
        handle.call(rw_test, pointer_at<rw_request*>(request), &done);
        return done != 0;
      });
}

}  // namespace
}  // namespace rw::python

NB_MODULE(_core, module) {
  using namespace rw::python;
  nb::set_leak_warnings(false);  // torch keeps its process groups past the interpreter's end
  nb::register_exception_translator(raise_failure);
  Py_AtExit(destroy_remaining_communicators);

  module.attr("BLOCKING") = 0;
  module.attr("BACKGROUND") = kBackground;
  module.attr("DEFAULT_STREAM") = reinterpret_cast<std::intptr_t>(RW_STREAM_DEFAULT);
  module.def("version", rw_version);
  module.def("describe_input", describe<nb::ro>);
  module.def("describe_output", describe<>);

  nb::class_<Handle> handle(module, "Handle");
  bind_communicator(handle);
  bind_calls(handle);
}
