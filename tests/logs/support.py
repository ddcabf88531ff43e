import io

from tfcheck.logs.diagnose import diagnose

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
GPU = "Created device /job:localhost/replica:0/task:0/device:GPU:0 with 9612 MB memory\n"


def report_on(text, encoding="utf-8"):
    return diagnose(io.BytesIO(text.encode(encoding)), "log")


def alarms(text, encoding="utf-8"):
    return [finding.code for finding in report_on(text, encoding).findings if finding.severity != "note"]
