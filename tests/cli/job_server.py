"""Runs a job many times through the public C API. Usage: job_server.py LIBRARY JOB.

Each line of stdin is a JSON object of options, and each line of stdout is [status, message].
"""

import ctypes
import json
import sys


def run(library, job, settings):
    options, error = ctypes.c_void_p(), ctypes.create_string_buffer(1024)  # a chl_error
    status = library.chl_options_create(ctypes.byref(options), error)
    for name, value in settings.items():
        status = status or library.chl_options_set(options, name.encode(), value.encode(), error)
    status = status or library.chl_job_run(job.encode(), options, None, None, error)
    library.chl_options_destroy(options)
    return status, error.value.decode(errors="replace") if status else ""


def main():
    library = ctypes.CDLL(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(run(library, sys.argv[2], json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
