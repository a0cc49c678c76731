"""The options that a transcoder's commands share."""

from rholink.pipelines.transcoding.options import add_evaluate_options

add_sending = add_evaluate_options
