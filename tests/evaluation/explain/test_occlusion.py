import base64
import io

import numpy as np
import tensorflow as tf
from PIL import Image

from tests.evaluation.gate.exports import export, images, yes_if
from tidegate.evaluation.explain.explaining import explain
from tidegate.records.evaluation import Evaluation, Mistake
from tidegate.records.explanation import Explanation
from tidegate.scoring import Scorer


def test_the_corner_that_a_network_reads_is_painted_and_the_other_is_not(tmp_path):
    def top_right(content):
        pixels = tf.io.decode_image(content, 1, expand_animations=False)
        return tf.cast(pixels[5, -5, 0], tf.float32)

    def logits(raw):
        return yes_if(tf.map_fn(top_right, raw["image"], fn_output_signature=tf.float32) / 20 - 6)

    model = export(tmp_path / "model", {"image": "category"}, ("no", "yes"), logits, "images")
    pixels = np.zeros((60, 120), np.uint8)
    pixels[:10, -20:] = pixels[-10:, :20] = 240
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    unreadable = Mistake(actual="no", predicted="yes", confidence=1)
    mistake = unreadable.model_copy(update={"payload": png.getvalue(), "thumbnail": "some"})
    evaluation = Evaluation(passed=True, metrics={}, mistakes=(unreadable, mistake))
    explain(
        images(tmp_path / "examples", [0], ["no"]), Scorer(model), None, evaluation, str(tmp_path)
    )

    (attention,) = Explanation.load(str(tmp_path)).attention
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(attention.picture))), int)
    orange = picture[..., 0] - picture[..., 2]
    assert attention.change > 0.99 and picture.shape == (112, 224, 3)
    assert orange[5, -5] > 150 and abs(orange[:, :80]).max() < 10
