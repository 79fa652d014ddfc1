"""`record` with a mock DCA1000 on loopback, and a mock sensor on a pseudo-terminal."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
import threading
import tty

import numpy as np
import pytest
import wire

CFG = "sensorStop\nflushCfg\nadcCfg 2 1\nsensorStart\n"
CONNECT, RESET, CONFIGURE, PACKETS, START, STOP, EVENT = 9, 1, 3, 11, 5, 6, 10
ARMING = [RESET, CONFIGURE, PACKETS, START]
SAMPLES = wire.noise(1092, bits=12)


class Board:
    """Both devices. `log` has the card's codes and the sensor's lines, in the order they came."""

    def __init__(self, host="127.0.0.1"):
        self.log, self.data, self.answers, self.statuses = [], {}, {}, {}
        self.unheard = []  # commands that are lost once each
        self.event, self.prompt, self.reply_host = 0, b"mmwDemo:/>", None
        self.armed, self.started = threading.Event(), threading.Event()
        self.card = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.card.bind((host, 0))
        self.replies = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)  # from another port
        self.replies.bind((host, 0))
        self.port, self.data_port = self.card.getsockname()[1], wire.free_port()
        self.control = f"{host}:{self.port}"
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.serial = os.ttyname(self.slave)
        self.done, self.finish = os.pipe()
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        typed = b""
        while self.done not in (
            ready := select.select([self.card, self.master, self.done], [], [])[0]
        ):
            if self.card in ready:
                self.command(*self.card.recvfrom(2048))
            if self.master in ready:
                *lines, typed = (typed + os.read(self.master, 4096)).split(b"\n")
                for line in lines:
                    self.line(line.decode())

    def reply(self, code, status):
        self.replies.sendto(struct.pack("<4H", 0xA55A, code, status, 0xEEAA), self.host)

    def command(self, packet, sender):
        head, code, size = struct.unpack_from("<3H", packet)
        if (head, len(packet), packet[-2:]) != (0xA55A, 8 + size, b"\xaa\xee"):
            return
        self.log.append(code)
        self.data[code] = packet[6:-2]
        self.host = (self.reply_host, self.port) if self.reply_host else sender
        if code in self.unheard:
            self.unheard.remove(code)
            return
        if code == STOP:
            self.reply(EVENT, 1 << 8)  # "record completed", as a real card says
        self.reply(code, self.statuses.get(code, 0))
        if code == START:
            self.armed.set()

    def line(self, text):
        self.log.append(text)
        answer = self.answers.get(text.split()[0], "Done")
        if answer is not None:
            os.write(self.master, f"{text}\n\r{answer}\n\r".encode() + self.prompt)
        if text.startswith("sensorStart") and self.armed.is_set():
            self.stream()
            self.started.set()

    def stream(self):
        if self.event:
            self.reply(EVENT, self.event)
            return
        data = SAMPLES.reshape(-1, 2, 2).transpose(0, 2, 1).tobytes()
        for number, at in enumerate(range(0, len(data), 1456), 1):
            header = struct.pack("<I", number) + at.to_bytes(6, "little")
            self.replies.sendto(header + data[at : at + 1456], ("127.0.0.1", self.data_port))

    def words(self, folder, cfg=CFG, idle_s=60):
        (folder / "radar.cfg").write_bytes(cfg if isinstance(cfg, bytes) else cfg.encode())
        return [
            *("record", f"udp://127.0.0.1:{self.data_port}", "--protocol", "dca1000"),
            *(
                "-o",
                "run.sigmf-meta",
                "--idle-timeout",
                str(idle_s),
                "--reorder-s",
                "0",
                "--buffer",
                "1M",
            ),
            *("--control", self.control, "--serial", self.serial, "--cfg", "radar.cfg"),
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.write(self.finish, b".")
        self.thread.join()
        self.card.close()
        self.replies.close()
        for file in self.master, self.slave, self.done, self.finish:
            os.close(file)


@pytest.fixture
def board():
    with Board() as made:
        yield made


def record(chirpline, board, *words, cfg=CFG, code=0):
    """Ends as soon as the samples have come."""
    words = *board.words(chirpline.folder, cfg), "--frame-rows", 364, "--frames", 1, *words
    return chirpline(*words, code=code).stderr


def test_the_sensor_starts_last_and_stops_first(chirpline, board):
    assert "warning" not in record(chirpline, board)
    configuring = [CONNECT, "sensorStop", "flushCfg", "adcCfg 2 1"]
    assert board.log == [*configuring, *ARMING, "sensorStart", "sensorStop", STOP]
    assert board.data[CONFIGURE] == bytes([1, 2, 1, 2, 3, 30])
    assert struct.unpack("<3H", board.data[PACKETS]) == (1470, 3125, 0)
    recorded = np.fromfile(chirpline.folder / "run.sigmf-data", "<i2")
    assert np.array_equal(recorded, SAMPLES[:364].ravel())


def test_replies_may_come_to_the_control_ports_number(chirpline):
    with Board("127.0.0.2") as board:
        board.reply_host = "127.0.0.1"
        record(chirpline, board, "--layout", "lanes4", "--bits", 14, "--packet-delay-s", 1e-5)
    assert board.data[CONFIGURE] == bytes([1, 1, 1, 2, 2, 30])
    assert struct.unpack("<3H", board.data[PACKETS])[1] == 1250


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(chirpline, board, encoding):
    cfg = "% Created\r\n\r\n  flushCfg  \r\nadcCfg\t0 1 % 12 bits\r\n# note\r\nlowPower 0 0"
    board.answers["sensorStop"] = "Ignored: Sensor is already stopped\n\rDone"
    board.answers["sensorStart"] = "Debug: Init Calibration Status = 0x1ffe\n\rDone"
    assert "warning" not in record(chirpline, board, cfg=cfg.encode(encoding))
    lines = "sensorStop", "flushCfg", "adcCfg 0 1", "lowPower 0 0", "sensorStart", "sensorStop"
    assert tuple(entry for entry in board.log if isinstance(entry, str)) == lines
    assert board.data[CONFIGURE][4] == 1


def test_real_files(chirpline, data):
    for path in sorted((data / "mmwave/cfg").iterdir()):
        with Board() as board:
            board.answers["platform"] = "'platform' is not recognized as a CLI command"
            record(chirpline, board, cfg=path.read_bytes())
        lines = path.read_text().partition("sensorStart")[0].splitlines()
        commands = [line.strip() for line in lines if line[:1].isalpha() and line != "sensorStop"]
        assert [line for line in board.log[1:-7] if line != "sensorStop"] == commands, path.name
        assert board.log[-7:] == [*ARMING, "sensorStart", "sensorStop", STOP]
        (chirpline.folder / "run.sigmf-meta").unlink()


def test_a_stop_after_the_start_waits_for_the_exit(chirpline, board):
    cfg = "sensorStart\nqueryDemoStatus\nsensorStop\n\n(notes)\n"
    assert "radar.cfg:5: the lines from here on" in record(chirpline, board, cfg=cfg)
    assert board.log[-4:] == ["sensorStart", "queryDemoStatus", "sensorStop", STOP]


def test_firmware_without_a_prompt(chirpline, board):
    board.prompt = b""
    record(chirpline, board, cfg="sensorStop 0\nsensorStart 0 0 0 0\n")
    assert board.log == [
        CONNECT,
        "sensorStop 0",
        *ARMING,
        "sensorStart 0 0 0 0",
        "sensorStop 0",
        STOP,
    ]


def test_every_rejected_line_is_shown(chirpline, board):
    board.answers["calibData"] = "'calibData' is not recognized as a CLI command"
    board.answers["adcCfg"] = "Error: Invalid usage of the CLI command\n\rError -1"
    cfg = "% first\ncalibData 0 0 0\nflushCfg\nadcCfg 2\nsensorStart\n"
    said = record(chirpline, board, cfg=cfg, code=2)
    assert "radar.cfg:2: the sensor rejected 'calibData 0 0 0': 'calibData' is not recog" in said
    assert "radar.cfg:4: the sensor rejected 'adcCfg 2': Error: Invalid usage" in said
    assert START not in board.log
    assert "sensorStart" not in board.log
    assert not list(chirpline.folder.glob("run.*"))
    assert "radar.cfg:4" in record(chirpline, board, "--allow-rejected", cfg=cfg)


def test_a_rejected_start_stops_both(chirpline, board):
    board.answers["sensorStart"] = "Error: Full configuration must be provided\n\rError -1"
    assert "Full configuration" in record(chirpline, board, code=2)
    assert board.log[-2:] == ["sensorStop", STOP]


def test_a_signal_stops_both(chirpline, board):
    words = [chirpline.path, *board.words(chirpline.folder), "--json"]
    with subprocess.Popen(words, cwd=chirpline.folder, stdout=subprocess.PIPE) as process:
        assert board.started.wait(60)
        process.send_signal(signal.SIGTERM)
        assert json.loads(process.communicate(timeout=60)[0])["job"] == "record"
    assert board.log[-2:] == ["sensorStop", STOP]


def test_the_cards_report_explains_a_silence(chirpline, board):
    board.event = 1
    said = chirpline(*board.words(chirpline.folder, idle_s=0.2), code=1).stderr
    assert "no LVDS data" in said
    assert board.log[-2:] == ["sensorStop", STOP]


def test_a_lost_command_is_repeated(chirpline, board):
    board.unheard = [CONFIGURE]
    record(chirpline, board, "--reply-timeout-s", 1.5)
    assert board.log.count(CONFIGURE) >= 2


def test_a_silent_card_is_named(chirpline, board):
    board.unheard = [CONNECT] * 3
    said = record(chirpline, board, "--reply-timeout-s", 0.1, code=1)
    assert f"{board.control} did not answer 'connect'" in said
    assert set(board.log) <= {CONNECT}


def test_a_refusing_card_is_stopped(chirpline, board):
    board.statuses[START] = 1
    assert "refused 'start recording'" in record(chirpline, board, code=1)
    assert board.log[-1] == STOP
    assert "sensorStart" not in board.log


def test_a_silent_sensor_is_named(chirpline, board):
    board.answers["sensorStop"] = None
    words = board.words(chirpline.folder)
    del words[words.index("--control") : words.index("--serial")]
    said = chirpline(*words, "--reply-timeout-s", 0.1, code=1).stderr
    assert f"the sensor on {board.serial} did not answer 'sensorStop'" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--serial port", "--serial needs --cfg"),
        ("--cfg radar.cfg", "--cfg needs --serial"),
        ("--serial port --cfg radar.cfg", "cannot open the serial port"),
        ("--serial radar.cfg --cfg radar.cfg", "expected a serial port"),
        ("--serial port --cfg radar.cfg --baud 1234", "expected one of 9600"),
        ("--serial port --cfg empty.cfg", "found none"),
        ("--serial port --cfg other.cfg", "other.cfg:1: expected a sensor's command"),
        ("--control 127.0.0.1:0", "HOST or HOST:PORT"),
    ],
)
def test_refusals(chirpline, words, message):
    for name, text in ("radar", CFG), ("empty", "% nothing\n"), ("other", '{"a": 1}'):
        (chirpline.folder / f"{name}.cfg").write_text(text)
    source = f"udp://127.0.0.1:{wire.free_port()}", "--protocol", "dca1000", "--buffer", "1M"
    assert message in chirpline.refuses("record", *source, "-o", "run.sigmf-meta", *words.split())
