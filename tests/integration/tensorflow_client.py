"""A client that knows TensorFlow alone: rows as JSON in, both signatures' answers out."""

import json
import sys

import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
rows = json.load(sys.stdin)


def serialize(row):
    example = tf.train.Example()
    for name, value in row.items():
        if isinstance(value, str):
            example.features.feature[name].bytes_list.value.append(value.encode())
        elif value == value:
            example.features.feature[name].float_list.value.append(value)
    return example.SerializeToString()


plain, examples = model.signatures["serving_default"], model.signatures["examples"]
(examples_input,) = examples.structured_input_signature[1]
columns = list(plain.structured_input_signature[1])
answers = {
    "serving_default": plain(
        **{name: tf.constant([row[name] for row in rows]) for name in columns}
    ),
    "examples": examples(**{examples_input: tf.constant([serialize(row) for row in rows])}),
}
assert not {"tidegate", "tfx", "tensorflow_transform"} & set(sys.modules)
json.dump(
    {
        "columns": columns,
        **{
            name: {
                "label": [label.decode() for label in answer["label"].numpy()],
                "probabilities": answer["probabilities"].numpy().tolist(),
            }
            for name, answer in answers.items()
        },
    },
    sys.stdout,
)
