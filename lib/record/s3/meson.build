s3_sources = files(
  'account.c',
  'bucket.c',
  'checkpoint.c',
  'client.c',
  'journal.c',
  'operations.c',
  'part-stream.c',
  'publish.c',
  'recover.c',
  'upload.c',
  'uploader.c',
)
