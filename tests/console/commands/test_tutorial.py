LINES = """\
first.state.stop_reason: human_interrupt
first.state.interrupted: True
first.trace: checkpoint:classify, node:classify, checkpoint:retrieve, node:retrieve, checkpoint:draft, node:draft, \
checkpoint:review, node:review, interrupt:approval_required
first.eval.status: pass
resumed.state.stop_reason: success
resumed.state.approved: True
resumed.state.draft: Draft a refund response for human review; do not promise payment.
resumed.trace: checkpoint:review, node:review, checkpoint:done, graph:done
resumed.eval.status: pass
"""


def test_the_tutorial_prints_its_nine_lines_and_leaves_its_trace(new_product):
    assert new_product.command("tutorial").stdout == LINES
    ((run_id,),) = new_product.query("SELECT id FROM runner_run")
    assert "Approved by tutorial.finance" in new_product.command("trace", run_id).stdout
