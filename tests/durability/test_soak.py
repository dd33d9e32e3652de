from tests.durability.soak import BROKEN, Soak


def test_a_short_soak_breaks_no_guarantee(cluster):
    cluster.start_workers(count=3)
    figures = Soak(cluster, refunds=60, seed=1).go(faults=10)
    cluster.stop_workers()
    must_be_zero = (*BROKEN, "payments that needed a person", "emailed twice")
    assert {name: figures[name] for name in must_be_zero} == dict.fromkeys(must_be_zero, 0)
    assert (figures["paid"], len(figures["faults"])) == (54, 6)
