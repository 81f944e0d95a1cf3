"""Energy from live GPUs, with only the vendor's library faked, and from logs."""

import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest

from support.harness import shared, wait_for, write
from tokendyno.base.errors import InputError
from tokendyno.probes.power_log import power_log_report
from tokendyno.probes.watch import GpuNode, watch

approx = pytest.approx
COUNTS = {"completed": 10, "total_input_tokens": 800, "total_output_tokens": 200}
HEADER = "timestamp, index, power.draw [W]\n"
NOON = datetime(2026, 9, 8, 12, tzinfo=UTC).timestamp()

# The calls, keys and units of amdsmi 7.0. HIP counts the first two GPUs the other way round, and
# the third is another job's.
FAKE_AMDSMI = """
    import itertools
    from types import SimpleNamespace

    print("a library may print")
    class AmdSmiException(Exception): pass
    AmdSmiClkType = SimpleNamespace(GFX=0, MEM=4)
    AmdSmiTemperatureType = SimpleNamespace(HOTSPOT=1)
    AmdSmiTemperatureMetric = SimpleNamespace(CURRENT=0)
    ticks = itertools.count(1000, 100)

    def amdsmi_init(): pass
    def amdsmi_get_processor_handles(): return [0, 1, 2]
    def amdsmi_get_gpu_enumeration_info(gpu):
        return {"hip_id": [4, 0, "N/A"][gpu], "hip_uuid": f"GPU-{gpu}", "drm_render": 128 + gpu}
    def amdsmi_get_power_info(gpu):
        current, average = [(900, "N/A"), (0xFFFFFFFF, 500)][gpu]
        return {"current_socket_power": current, "average_socket_power": average}
    def amdsmi_get_clock_info(gpu, kind): return {"clk": {0: 2400, 4: 2000}[kind]}
    def amdsmi_get_gpu_vram_usage(gpu): return {"vram_total": 294896, "vram_used": 250000}
    def amdsmi_get_gpu_activity(gpu): return {"gfx_activity": 97}
    def amdsmi_get_temp_metric(gpu, sensor, metric): raise AmdSmiException
    def amdsmi_get_gpu_metrics_info(gpu):
        now = next(ticks)
        return {"accumulation_counter": now, "ppt_residency_acc": now,
                "socket_thm_residency_acc": 900, "vr_thm_residency_acc": "N/A"}
"""


def timed(start, end):
    return COUNTS | {"benchmark_start_time_unix": start, "benchmark_end_time_unix": end}


def watched(*nodes, seconds=0.05):
    with watch([], nodes) as probes:
        probes.mark()
        start = time.time()
        time.sleep(seconds)
        return probes.report(timed(start, start + seconds), None)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def codes(report):
    return [warning.code for warning in report.warnings]


def log_report(tmp_path, rows, start, end, gpus=1, header=HEADER, **options):
    """`rows` are (seconds after noon, GPU, power)."""
    lines = [f"2026/09/08 12:00:{at:06.3f}, {gpu}, {power}\n" for at, gpu, power in rows]
    path = tmp_path / "gpu_metrics.csv"
    path.write_text(header + "".join(lines))
    return power_log_report(path, timed(NOON + start, NOON + end), gpus, **options)


def test_only_the_launchs_gpus_are_counted_on_every_node(nvidia):
    report = watched(
        GpuNode("a", ("0", "1"), role="prefill"),
        GpuNode("b", ("GPU-20aa",), prefix=("env",), role="decode"),
        seconds=0.5,
    )
    expected = {
        "power_valid": 1,
        "avg_total_gpu_power_w": 600,
        "avg_power_w": 200,
        "prefill_avg_power_w": 150,
        "decode_avg_power_w": 300,
        "total_gpu_energy_j": 300,
        "joules_per_total_token": 0.3,
        "joules_per_output_token": 1.5,
        "joules_per_input_token": 0.375,
        "joules_per_successful_query": 30,
        "avg_sm_clock_mhz": 1965,
        "avg_mem_clock_mhz": 3996,
        "avg_mem_used_mb": 70000,
        "peak_temp_c": 80,
        "throttled_fraction": 1,
        "throttle_reasons": "power-cap",
    }
    assert {name: report.fields[name] for name in expected} == approx(expected)
    assert "avg_util_pct" not in report.fields
    assert not report.warnings
    assert b",b:GPU-20aa,300.0," in report.attachments["power.csv"]


def test_a_gpu_that_is_too_hot_is_named(nvidia):
    [warning] = watched(GpuNode("a", ("0", "3")), seconds=0.5).warnings
    assert warning.code == "throttling"
    assert "GPU a:3 was throttled (thermal) for 100%" in warning.message


def test_a_node_whose_clock_is_off_still_covers_the_window(nvidia, tmp_path):
    late = "import time; real = time.time; time.time = lambda: real() - 40"
    write(tmp_path, {"sitecustomize.py": late})
    report = watched(GpuNode("a", ("0",), prefix=("env", f"PYTHONPATH={tmp_path}")))
    assert report.fields["avg_power_w"] == approx(100)


@pytest.mark.parametrize(("device", "watts"), [("0", 500), ("1", 900), ("renderD128", 900)])
def test_amd_gpus_are_found_by_the_number_that_hip_gives_them(tmp_path, device, watts):
    write(tmp_path, {"amdsmi.py": FAKE_AMDSMI, "pynvml.py": "raise ImportError"})
    node = GpuNode("a", (device,), prefix=("env", f"PYTHONPATH={tmp_path}"))
    fields = watched(node, seconds=0.5).fields
    names = ("power_w", "sm_clock_mhz", "mem_clock_mhz", "mem_used_mb", "util_pct")
    assert [fields[f"avg_{name}"] for name in names] == approx([watts, 2400, 2000, 250000, 97])
    assert fields["throttle_reasons"] == "power-cap"


def test_a_package_that_does_not_fit_the_installed_rocm_is_named(tmp_path):
    files = {"amdsmi.py": "raise AttributeError('undefined symbol')", "pynvml.py": "import none"}
    node = GpuNode("a", ("0",), prefix=("env", f"PYTHONPATH={write(tmp_path, files)}"))
    assert "pip install /opt/rocm/share/amd_smi" in watched(node).fields["energy_reason"]


def test_one_silent_node_makes_the_whole_figure_null(nvidia):
    report = watched(GpuNode("a", ("0",)), GpuNode("b", ("7",)))
    assert report.fields["joules_per_total_token"] is None
    assert report.fields["energy_reason"].startswith("b: NVML cannot open GPU 7")
    assert codes(report) == ["energy"]


def test_a_missing_library_names_its_extra(tmp_path):
    write(
        tmp_path, {"nvidia-smi": "", "sitecustomize.py": "import sys; sys.modules['pynvml'] = None"}
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    prefix = ("env", f"PYTHONPATH={tmp_path}", f"PATH={tmp_path}")
    assert 'the extra "nvidia"' in watched(GpuNode("a", ("0",), prefix)).fields["energy_reason"]


def test_with_no_gpu_it_says_so_and_warns_of_nothing():
    report = watched()
    assert report.fields["energy_reason"] == "This launch has no GPU."
    assert report.fields["avg_power_w"] is None
    assert not report.warnings


def test_the_samplers_end_when_their_worker_is_killed(nvidia, scripted):
    url = scripted(lambda *_: "vllm:num_requests_running 0")
    code = f"""if True:
        from tokendyno.probes.watch import Endpoint, GpuNode, watch
        with watch([Endpoint("{url}")], [GpuNode("a", ("0",))]) as probes:
            probes.mark(); print(flush=True); input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as worker:
        worker.stdout.readline()
        samplers = psutil.Process(worker.pid).children()
        worker.kill()
    assert len(samplers) == 2
    wait_for(lambda: not any(map(is_alive, samplers)), 10)


def test_a_real_nvidia_smi_log_gives_the_trapezoid_integral():
    start = datetime(2026, 9, 8, 7, 20, 19, 279000, UTC).timestamp()
    path = shared("data/power/nvidia_b200_excerpt.csv")
    fields = power_log_report(path, timed(start, start + 2), 8).fields
    watts = [float(line.split(", ")[2][:-2]) for line in path.read_text().splitlines()[1:]]
    joules = sum(watts[:8]) / 2 + sum(watts[8:16]) + sum(watts[16:]) / 2
    assert fields["total_gpu_energy_j"] == approx(joules)
    assert fields["avg_power_w"] == approx(joules / 16)
    assert (fields["avg_sm_clock_mhz"], fields["peak_temp_c"]) == approx((1965, 43))


def test_the_windows_edges_are_interpolated_and_what_lies_outside_is_ignored(tmp_path):
    rows = [(0, 0, "9000 W"), (10, 0, "100 W"), (12, 0, "300 W"), (13, 0, "100 W"), (30, 0, "0 W")]
    fields = log_report(tmp_path, rows, 11, 12.5).fields
    assert fields["total_gpu_energy_j"] == approx(250 + 125)


@pytest.mark.parametrize(
    ("rows", "gpus", "reason"),
    [
        ([(0, 0, 1), (1, 0, 1), (5, 0, 1)], 1, "gap of 4.0 s"),
        ([(t, 0, 1 if t in (0, 5) else "[N/A]") for t in range(6)], 1, "gap of 5.0 s"),
        ([(2, 0, 1), (5, 0, 1)], 1, "begin 1.0 s after"),
        ([(0, 0, 1), (3, 0, 1)], 1, "end 1.0 s before"),
        ([(0, 0, "[N/A]")], 1, "reported no power"),
        ([(t, 0, 1) for t in range(6)], 2, "holds 1 GPU, but the server had 2"),
        ([], 1, "no samples"),
    ],
)
def test_samples_that_do_not_cover_the_window_give_null_and_the_reason(
    tmp_path, rows, gpus, reason
):
    report = log_report(tmp_path, rows, 1, 4, gpus)
    assert report.fields["joules_per_output_token"] is None
    assert reason in report.fields["energy_reason"]
    assert codes(report) == ["energy"]


def test_a_log_of_the_whole_node_is_cut_down_to_the_launchs_gpus(tmp_path):
    rows = [(at, gpu, 100 * (gpu + 1)) for at in range(3) for gpu in range(4)]
    assert log_report(tmp_path, rows, 0, 2, 2, devices=("1", "3")).fields["avg_power_w"] == 300


def test_a_log_in_this_machines_time_zone_is_understood(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-2")
        time.tzset()
        report = log_report(tmp_path, [(0, 0, 100), (2, 0, 100)], -7200, -7198)
    time.tzset()
    assert report.fields["total_gpu_energy_j"] == 200


def test_an_amd_smi_log_with_repeated_headers_and_half_a_line_is_read(tmp_path):
    header = "timestamp,gpu,vcn_activity,socket_power,hotspot\r\n"
    row = '{:.0f},0,"[0, 0]",{},70\r\n'
    text = header + row.format(NOON, 800) + header + row.format(NOON + 2, 1000) + "17"
    path = write(tmp_path, {"log.csv": text.encode()}) / "log.csv"
    assert power_log_report(path, timed(NOON, NOON + 2), 1).fields["avg_power_w"] == 900


def test_a_result_without_its_times_gets_no_energy(tmp_path):
    path = write(tmp_path, {"log.csv": HEADER}) / "log.csv"
    assert "benchmark_start_time_unix" in power_log_report(path, COUNTS, 1).fields["energy_reason"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timestamp, index, power.limit [W]\n", "log.csv:1: .* needs the columns power.draw"),
        (HEADER + "noon, 0, 100 W\n", 'log.csv:2: "noon" is no time'),
    ],
)
def test_a_file_that_is_no_power_log_is_refused_with_its_line(tmp_path, text, message):
    path = write(tmp_path, {"log.csv": text}) / "log.csv"
    with pytest.raises(InputError, match=message):
        power_log_report(path, timed(0, 1), 1)
