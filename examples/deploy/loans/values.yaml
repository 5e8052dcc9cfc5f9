bombay:
  name: loans
  image: { repository: loans, tag: 0.1.0 }
  database:
    appRole: loans
    url: { name: loans, key: database-url }
    ownerUrl: { name: loans-owner, key: database-url }
  keys:
    url: { name: loans, key: keys-url }
    ownerUrl: { name: loans-owner, key: keys-url }
    masterKey: { name: loans, key: master-key }
  tls:
    secretName: loans-tls
  env:
    LOANS_SECRET: { name: loans, key: token-secret }
    LOANS_BLOBS: { name: loans, key: bucket-url }
    AWS_ACCESS_KEY_ID: { name: loans, key: bucket-key-id }
    AWS_SECRET_ACCESS_KEY: { name: loans, key: bucket-key }
    AWS_REGION: { name: loans, key: bucket-region }
