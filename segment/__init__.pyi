from .cluster.rows import Fit as Fit
from .cluster.rows import kmeans as kmeans
from .errors import SegmentError as SegmentError
from .errors import SegmentWarning as SegmentWarning
