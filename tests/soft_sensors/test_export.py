import numpy as np
import onnxruntime

from tests.labs import HISTORY, NOISE, TRUTH, column_model


def test_the_onnx_file_is_the_trained_inferential_with_the_newest_assay_fed_back(tmp_path):
    column_model().export(tmp_path / "m.onnx")
    session, recording = onnxruntime.InferenceSession(tmp_path / "m.onnx"), column_model().read(HISTORY)
    rows, origins = session.get_inputs()[0].shape[0], np.arange(1000, 1500, 7)

    def run(values):
        feeds = ({"history": values[at + 1 - rows : at + 1], "age": 1.0 * recording.age[at]} for at in origins)
        return np.array([session.run(None, each | {"time_of_day": np.zeros(1)})[0].item() for each in feeds])

    found = run(recording.values)
    assert abs(found - TRUTH[origins]).mean() < 0.9 * NOISE
    share = run(recording.values + np.array([0, 0, 0, 0, 1])) - found
    assert ((share > 0.3) & (share < 0.95)).all()
    assert abs(run(recording.values * [1, 1, 1, 1, np.nan]) - TRUTH[origins]).mean() < 0.6 * NOISE
