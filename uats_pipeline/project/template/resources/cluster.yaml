# Steps run on Celery workers (uats worker). It needs: pip install ".[cluster]"
storage:
  root: s3://uats/output # or a shared folder. S3 takes AWS's usual variables, profiles and roles
compute:
  device: auto
  threads: 1 # per step; results repeat exactly only with the same number
celery:
  redis_url_from: UATS_REDIS_URL # the names of environment variables, so that no secret is kept here
  postgres_url_from: UATS_POSTGRES_URL
  retry_after_s: 1800 # a step whose whole worker vanished is handed out again after this; keep it above the longest step
