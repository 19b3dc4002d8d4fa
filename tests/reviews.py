"""Steps for scripted reviews."""

from teamtree.scripted import call
from tests.teams import scripted


def finding(quote="value_12 = 1 / 0", title="Division by zero", path="app.py", line=12, severity="high"):
    return call(
        "ReportFinding", path=path, line=line, quote=quote, severity=severity, title=title, body="It raises."
    )


def judge(number, verdict="upheld", **more):
    return call("JudgeFinding", id=str(number), verdict=verdict, reason=f"It is {verdict}.", **more)


def review(project, scripts, *args, subject="feature"):
    return scripted(project, scripts, "review", *filter(None, [subject]), "--json", *args)
