from .models import load_model as load_model
from .sensing.estimators import AutoAnsatzClassifier as AutoAnsatzClassifier
from .sensing.estimators import QNNClassifier as QNNClassifier
from .transcoding.link import Transcoder as Transcoder
