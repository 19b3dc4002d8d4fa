"""What a writer with no task sees when mail wakes it."""

from teamtree.scripted import call, has_called, reply, say
from tests.teams import done, mail, run, task, write, writer


def test_a_writer_with_no_task_reads_what_was_merged_since_its_last_mail(project):
    read = call("Read", file_path="news.txt")
    scripts = {
        "lead": [
            reply(writer("author", "news.txt"), writer("reader", "other/"), task("Write", "author")),
            mail("reader", "Look now."),
            say("Planned."),
            mail("reader", "Look again."),
            say("Asked."),
            say("All done."),
        ],
        "author": [write("news.txt", "Fresh news\n"), reply(done(1), after=has_called("reader", 2))],
        "reader": [read, say("Nothing yet."), read, say("There it is.")],
    }

    before, after = run(project, scripts).results("reader")

    assert before.is_error
    assert "Fresh news" in after.text
