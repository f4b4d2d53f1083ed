#pragma once

namespace rw::observer {

/// Whether every thread of the application but this one sleeps with no timeout, as an idle pool or event loop does.
/// False where the kernel does not tell.
bool are_other_threads_parked(int thread);

}  // namespace rw::observer
