name: kmeans-segment
display_name: segment
categories: [Segmentation]
contributions:
  commands:
    - id: kmeans-segment.cluster
      title: Cluster an image by k-means
      python_name: segment.napari_plugin.widgets:ClusterPanel
    - id: kmeans-segment.cut
      title: Cut an object out of a photo
      python_name: segment.napari_plugin.widgets:CutPanel
  widgets:
    - command: kmeans-segment.cluster
      display_name: Cluster
    - command: kmeans-segment.cut
      display_name: Cut out
  menus:
    napari/layers/segment:
      - command: kmeans-segment.cluster
      - command: kmeans-segment.cut
