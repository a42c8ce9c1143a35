version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  except: [PACKAGE_DIRECTORY_MATCH] # proto/ installs as facesieve/proto/
