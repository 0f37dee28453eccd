# A laptop or a small server: steps run side by side, one to a core.
storage:
  root: output # a folder, relative to the project or absolute

compute:
  device: auto # auto, cpu, cuda or cuda:N
  parallel_steps: auto # or a number; 1 runs the steps in turn
  threads: 1 # per step; results repeat exactly only with the same number
