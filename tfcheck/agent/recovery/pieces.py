"""Running a network on its batch in pieces. The script's loss sees the whole batch, so no loss needs understanding."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from tfcheck.agent.internals import private, tf
from tfcheck.agent.recovery.calls import NetworkCall, shape_of
from tfcheck.agent.recovery.lean import LeanTapes


def in_pieces(call: NetworkCall, count: int, least: int, lean: LeanTapes, run: Callable[[Sequence[Any]], Any]) -> Any:
    """`run` on `count` even pieces, none smaller than `least`."""
    inputs = [tf.convert_to_tensor(each) for each in call.inputs]
    batch = call.batch if call.batch is not None else tf.shape(inputs[0])[0]
    sizes = [(batch + count - 1 - index) // count for index in range(count)]
    columns = [tf.split(each, sizes, num=count) for each in inputs]
    rows: list[list[Any]] = []
    with lean.summing_weight_gradients():
        for size, *parts in zip(sizes, *columns):
            lean.keep(parts)
            if call.batch is None:
                # A short last batch would leave pieces empty. They borrow rows, whose outputs are dropped.
                parts = [_topped_up(part, whole, least - size) for part, whole in zip(parts, inputs)]
            outputs = run(lean.in_turn(parts, rows[-1] if rows else ()))
            row = tf.nest.flatten(outputs)
            rows.append(row if call.batch is not None else [output[:size] for output in row])
            lean.finished(rows[-1])
    return tf.nest.pack_sequence_as(outputs, [_joined(list(parts), sizes) for parts in zip(*rows)])


def _topped_up(part: Any, whole: Any, missing: Any) -> Any:
    topped = tf.concat([part, tf.stop_gradient(whole)[: tf.maximum(missing, 0)]], 0)
    topped.set_shape(shape_of(whole))
    return topped


def _joined(parts: list[Any], sizes: list[Any]) -> Any:
    """As `tf.concat`, whose gradient would compute every piece again just to learn its shape."""
    with private.record.stop_recording():
        joined = tf.concat(parts, 0)

    def backward(gradient: Any) -> list[Any]:
        return tf.split(tf.convert_to_tensor(gradient), sizes, num=len(sizes))

    private.record.record_operation("JoinPieces", [joined], parts, backward)
    return joined
