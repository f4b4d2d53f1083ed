#!/usr/bin/env python3
"""Removes one safety mechanism at a time, in a copy of the tree, and checks that its test then fails.

protections.py WORK_FOLDER [CMAKE_FLAG...]

ONLY may hold a regular expression for the names of those to try.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HANG_SECONDS = 20

# What it protects, the file, the text that is replaced, its replacement, the test program and the test.
PROTECTIONS = [
    ("a death is noticed", "control/monitor.cpp", "if (!dead.empty())", "if (false)", "comm",
     "*AKilledRankIsNamed*/shm"),
    ("waits have a deadline", "execute/watchdog.cpp", "monitor_.time_out();", "{}", "comm",
     "*AStoppedOrAbsentRank*/shm"),
    ("signatures are compared", "execute/operation.cpp", "if (envelope->signature == expected)", "if (true)", "comm",
     "*UnequalEndsOfOneTransfer*/shm"),
    ("call numbers are compared", "execute/operation.cpp", "&& envelope->call == static_cast<std::uint32_t>(number_)",
     "", "comm", "*AMessageFromAnEarlierCall*/shm"),
    ("heartbeats compare calls", "control/judge.cpp", "ours->digest == theirs.digest", "true", "comm",
     "*WhenEveryoneOnlySends*/shm"),
    ("waiting ranks are not blamed", "control/judge.cpp", "if (awaited_by(entry.heartbeat) >= 0) return Blame::kNone;",
     "", "comm", "*WaitsInAnotherCommunicator*/shm"),
    ("an exchange in place sends first", "execute/engine.cpp", "tasks[0].in == tasks[1].out", "false", "comm",
     "*AnExchangeInPlace*/shm"),
    ("a forked child holds no socket", "base/socket.cpp", "::dup3(null.get(), fd, O_CLOEXEC);", "(void)fd;", "comm",
     "*ThroughAForkedChild*/shm"),
    ("old credits are ignored", "transport/channel.hpp", "kind == ChannelKind::kCollective", "true", "comm",
     "*CarriesNoStaleCredit/shm"),
    ("a refused call is counted", "control/monitor.cpp", "log_.record(Signature::of(Collective::kRefused, 0, RW_U8));",
     "", "comm", "*OneRanksBadArgument*/shm"),
    ("a rank that was left out is told", "comm/communicator.cpp", "monitor_->announce_successor();", "", "comm",
     "*EvenWhenTheOthersHaveEnded/shm"),
    ("links are probed", "comm/connector.cpp", 'if (fault != "")', "if (false)", "startup", "*ALinkThatLosesItsProbe*"),
    ("all ranks hear each strike", "comm/startup.cpp", "  return all;\n  }\n\n  template",
     "  return own;\n  }\n\n  template", "startup", "*ALinkThatLosesItsProbe*"),
    ("frames are bounds-checked", "transport/stream_link.cpp", "!fits(frame_.offset, frame_.bytes)", "false",
     "transport", "*RefusesAFrameOutsideTheArena*"),
    ("hops are probed", "transport/probe.cpp", "return fault.empty() ?", "return true ?", "cluster",
     "*OneRanksWrongProbe*"),
    ("a hop's strike reaches all ranks", "comm/startup.cpp", "  return all;\n  }\n\n  template",
     "  return own;\n  }\n\n  template", "cluster", "*OneRanksWrongProbe*"),
    ("a wait on a cut cable ends", "execute/watchdog.cpp", "monitor_.time_out();", "{}", "cluster", "*CutInMidRun*"),
    ("a cut cable is named", "control/judge.cpp", "if (clauses.empty()) return std::nullopt;", "return std::nullopt;",
     "cluster", "*CutInMidRun*"),
    ("the report has the call's number", "control/call.cpp", "call.number)", "call.number - 1)", "cluster",
     "*CutInMidRun*"),
    ("a relay outlasts its communicator", "comm/switchboard.cpp", "forwarder != nullptr && !is_abandoned_", "false",
     "cluster", "*GoOnAfterTheirOwn*"),
    ("connections prove the key", "control/key.cpp", "return signature.size() == expected.size()",
     "return true || false", "comm", "*AnotherKeyOrNone*"),
    ("the fast path takes no lock", "execute/engine.cpp", "const std::uint64_t number = take_number(task);",
     "const std::lock_guard lock(mutex_); const std::uint64_t number = take_number(task);", "resources",
     "*TheFastPathMakesNo*"),
    ("a minority does not go on", "comm/survivors.cpp", "if (has_majority(present, unaccounted))", "if (true)", "comm",
     "*OfTwoHalves*/shm"),
    ("a latecomer is turned away", "comm/communicator.cpp",
     "monitor_->announce_successor();\n  job_->connection_manager->note_successor(*pending_);", "", "comm",
     "*ALatecomerDoesNot*/shm"),
    ("a forked child is refused", "comm/handle.hpp", "if (comm->is_inherited())", "if (false)", "comm",
     "*AForkNeither*/shm"),
    ("a late rank hears of a death", "control/meeting_guest.cpp", "!client->has_lost_host()", "true", "startup",
     "*ArrivesAfterADeath*"),
    ("a suspect is retested", "diagnose/retest.cpp", "retest.trials < kMaxTrials)", "retest.trials < 0)", "diagnose",
     "*NoiseAlone*"),
    ("a baseline is not overwritten", "cli/preflight.cpp", '"--baseline", *command.baseline, outputs',
     '"", "", outputs', "program", "*PreflightRefusesToWriteOverItsBaseline*"),
    ("users' text is escaped", "report/printable.cpp", 'escaped += "&lt;";', "escaped += c;", "report",
     "*UsersTextStaysText"),
    ("other runs' files are kept", "report/files.cpp", "if (std::ranges::count(file.substr(prefix.size()), '.') == 2)",
     "if (true)", "report", "*ANewRunRemovesItsOwn*"),
    ("a wait for an AMD GPU ends", "vendor/amd/hip_device.cpp", "if (deadline.passed()) break;",
     "if (deadline.passed() && false) break;", "amd_program", "*AStuckKernel*"),
    ("RCCL never exchanges in place", "diagnose/rccl_carrier.cpp", "if (exchanges && call.in == call.out)",
     "if (exchanges && false)", "amd_program", "*BenchChecksEveryCollective*"),
    ("RCCL's first call has a deadline", "diagnose/rccl_carrier.cpp", "if (!seen_.insert(shape).second)",
     "if (seen_.insert(shape).second || true)", "amd_program", "*ACallThatNeverReturns*"),
    ("smoke's children have a deadline", "diagnose/smoke/children.cpp", "} else if (deadline_.passed()) {",
     "} else if (false) {", "node_checks", "Children.OneThatHangs*"),
    ("another run's pass does not count", "report/smoke_files.cpp", "!id.empty() && trace.run_id == id", "true",
     "node_checks", "*AnotherRunsPass*"),
    ("a container's processes are unknown", "topology/host.cpp", "!= kFirstNamespace) return;",
     "!= kFirstNamespace && false) return;", "node_checks", "*AnAbsentCounter*"),
    ("exiting has a deadline", "cli/main.cpp", "::alarm(kSecondsToExit);", "::alarm(kSecondsToExit * 0);",
     "topo_command", "*ExitHandlerHangs"),
    ("a failed call takes its buffers back", "execute/operation.cpp",
     "task_.shared_out.buffer->of_rank[work_.rank].unshare({task_.out, task_.out_blocks.total});", "", "comm",
     "*APeerThatResumes*"),
    ("a call that a peer has left fails", "execute/operation.cpp", " && peers_have_stayed()", "", "comm",
     "*ARankThatHasLeftIt*"),
    ("a buffer in use is not freed", "execute/shared_buffers.hpp", "if (OpenBuffers::is_used(",
     "if (false && OpenBuffers::is_used(", "comm", "*AnotherCommunicatorUses*"),
    ("a buffer in use outlives its communicator", "execute/open_buffers.cpp", "each->inherited_.push_back(shared);",
     "{}", "comm", "*OutlivesItsCommunicator"),
    ("a send keeps its bytes", "execute/engine.cpp", "other.task.in = other.copied_input.data();", "", "comm",
     "*ASendKeepsItsBytes*/shm"),
    ("racing calls are refused", "execute/engine.cpp", "if (rival == nullptr) return {};", "return {};", "comm",
     "*ThatWouldRace*/shm"),
    ("overlapping blocks are refused", "comm/task_builder.cpp", "if (first == by_offset_.end()) return {};",
     "return {};", "comm", "*BlocksThatOverlap*/shm"),
    ("a second thread is refused", "comm/handle.hpp", "is_in_call.exchange(true,", "is_in_call.exchange(false,", "comm",
     "*ASecondThread*/shm"),
    ("a group belongs to its thread", "comm/handle.hpp", "comm->group_thread != std::this_thread::get_id()", "false",
     "comm", "*NotInsideAGroup/shm"),
    ("a refusal is no exit", "comm/survivors.cpp", "answer.is_missing_here && ", "", "cluster", "*ResetsConnections*"),
    ("a hang-up after a silence is no exit", "control/neighbour.hpp", "last_sound_ >= trusted_from_", "true", "cluster",
     "*AfterASilence*"),
    ("batch jobs stay apart", "control/rendezvous.cpp", "launch.allocations = read_allocations(environment);", "",
     "comm", "*ToldApartByAnyId*"),
    ("a launcher's secret is proved", "control/admission.cpp", "launch.secret.empty()", "true", "comm", "*IsNotEnough"),
    ("other users are turned away", "control/admission.cpp", "!is_same_user(origin_, client)", "false", "control",
     "*AnotherUserNeeds*"),
    ("a stranger cannot end the meeting", "control/meeting_host.cpp", "identity_.is_anonymous ?", "false ?", "comm",
     "*AStrangerOfAnotherSize*"),
    ("no rank runs alone under a launcher", "control/launcher.cpp", "return too_little_said(sign, environment);", "{}",
     "control", "*SaysTooLittle*"),
    ("a kernel that fails holds its stream", "execute/gpu/lane.hpp",
     "if (!is_ours || failed()) hold_stream(ops_, device_comm_.record);", "", "gpu_bodies", "*WhileTheHostHoldsThem"),
    ("a lane has one launch at a time", "execute/gpu/lane.hpp", "ops_.try_lock(&home_->is_taken)", "true", "gpu_bodies",
     "*AnotherLaunchIsUsing"),
    ("a graph matches only its own capture", "comm/gpu/cuda_rank.cpp", "++count_of(call)", "count_of(call)", "device",
     "*DoNotStandInForEachOther"),
    ("streams are held when asked", "comm/gpu/watcher.cpp", "set_hold(hold_.handler != nullptr)", "set_hold(false)",
     "device", "*FollowsADeathThatTheHostSawFirst/peer"),
    ("a hold outlasts the start of a destroy", "comm/gpu/cuda_rank.cpp", " && !holds_streams_", "", "device",
     "*WhileASplitIsDestroyed"),
    ("NCCL's failed call holds its stream", "execute/gpu/bodies.hpp",
     "if (ops.load_acquire(&record->stop) != 0) hold_stream(ops, record);", "", "device",
     "*EveryRankLaunchesAfterTheFailure"),
    ("NCCL's calls do not overlap", "execute/gpu/bodies.hpp", "call.starts && !ops.try_lock(call.is_taken)", "false",
     "device", "*OverlapsAnotherCallFails/nccl"),
    ("an older NCCL has a lasting thread", "execute/gpu/nccl_session.cpp", "version < kFirstWithRecordsOnTheHeap",
     "false", "device", "*AnOlderNccl*"),
    ("a send is copied before it is overwritten", "comm/gpu/cuda_rank.cpp", "is_overwritten(send, calls)", "false",
     "device", "*BeforeItsReceives/peer"),
    ("a racing group on a GPU is refused", "comm/gpu/cuda_rank.cpp", "return check_shared_buffers(calls);",
     "return {};", "device", "*WouldDependOnTiming"),
    ("unusable GPUs fail preflight", "diagnose/campaign.cpp", "if (!unfit.empty())", "if (false)", "preflight_gpu",
     "*TheOtherNodesGoOnOnTheirOwnGpus"),
    ("a requeued job has a new run id", "cli/smoke_launch.cpp", 'restarts == "0"', "true", "program",
     "*ARequeuedJobDoesNotCount*"),
    ("a node that runs again starts a new run", "report/smoke_files.cpp", "written && looks_alike",
     "false && looks_alike", "program", "*ANodeThatRunsAgainStartsANewRun"),
    ("a judged result is not judged again", "cli/smoke.cpp", "run.earliest = files_.earliest_unjudged();", "{}",
     "program", "*AResultThatWasJudged*"),
    ("another launch's result does not count", "report/smoke_files.cpp", "trace.run_id.starts_with(launch_of(id))",
     'launch_of(id) != "-"', "program", "*AResultOfAnotherLaunch*"),
    ("a pass must cover the failure", "report/node_lists.cpp",
     "std::ranges::includes(*passed.at(host), failure.subjects)", "true", "node_lists",
     "*OnlyByPassingAllThatItFailed"),
    ("an input is not overwritten", "report/whole_file.cpp", "if (!is_same_file(input",
     "if (true || !is_same_file(input", "program", "*TopoRefusesToWriteOverItsInput*"),
    ("a default name is claimed", "cli/preflight_rank.cpp", "      claim_name(run_id_);\n", "", "program",
     "*LeavesTheDefaultNamesOfOtherRuns*"),
    ("a rewritten file keeps its mode", "report/whole_file.cpp", "if (file && old) grant(file, *old);", "", "program",
     "*EveryRewrittenFileKeepsItsMode*"),
    ("lost output is an error", "cli/main.cpp", "rw::output_error == 0", "true", "program",
     "*OutputThatCannotBeWritten*"),
    ("redaction draws its key", "topology/snapshot/redact.cpp", "key.empty() ? random_name()", "false ? random_name()",
     "topology_files", "*AGuessAtAnAddressCannotBeTested"),
    ("advised settings are quoted", "report/plan_report.cpp", "shell_word(advice.value)", "advice.value", "topo_files",
     "*AdvisedSettingsCanBePasted*"),
    ("a full disk keeps no old pass", "report/node_lists.cpp", 'retire_file(directory_ + "/" + kPassingNodesFile);', "",
     "program", "*NoCommandLeavesAnEarlierRunsPasses"),
    ("the lists are locked", "report/node_lists.cpp", "LOCK_EX | LOCK_NB", "LOCK_SH | LOCK_NB", "node_lists",
     "*RunsAtTheSameTimeLoseNoFailure"),
    ("a pass must be newer than the failure", "report/node_lists.cpp", "earlier_runs_.contains(failure.run) &&", "",
     "node_lists", "*AFailureThatCameAfterItsRunBegan"),
]  # fmt: skip


def passes(build, program, test):
    command = ["cmake", "--build", build, "--parallel", str(os.cpu_count()), "--target", f"{program}_test"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    command = [build / "tests/bin" / f"{program}_test", f"--gtest_filter={test}"]
    if program == "cluster":
        bed = ROOT / "tests/cluster/netns-cluster.sh"
        command = ["env", f"NET_TIMEOUT={HANG_SECONDS - 2}", bed, "ring", "4", *command]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return result.returncode == 0 and "[       OK ]" in result.stdout


def main():
    work = Path(sys.argv[1]).resolve()
    source, build = work / "source", work / "build"
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "build-*", "output"))
    flags = ["-DRANKWIRE_TESTS=ON", "-DRANKWIRE_CUDA_ARCHITECTURES=90", "-DCMAKE_BUILD_TYPE=None", *sys.argv[2:]]
    subprocess.run(["cmake", "-S", source, "-B", build, *flags], check=True, stdout=subprocess.DEVNULL)

    unnoticed = 0
    for protection, file, old, new, program, test in PROTECTIONS:
        if not re.search(os.environ.get("ONLY", ""), protection):
            continue
        path = source / "src" / file
        original = path.read_text()
        if original.count(old) != 1 or not passes(build, program, test):
            sys.exit(f"{protection}: {file} must hold '{old}' once, and {test} must pass with it")
        path.write_text(original.replace(old, new))
        noticed = not passes(build, program, test)
        path.write_text(original)
        unnoticed += not noticed
        print(f"{'noticed  ' if noticed else 'UNNOTICED'}  {protection}", flush=True)
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
