s3_sources = files('account.c', 'bucket.c', 'client.c', 'upload.c')
