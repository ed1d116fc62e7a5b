import pyasc
from examples import templates


def test_the_ten_examples_have_no_hazards():
    with pyasc.simulate() as sim:
        templates.main(image_shape=(37, 43))
    assert not sim.findings and not sim.notes, sim.report()
