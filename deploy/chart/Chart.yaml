apiVersion: v2
name: weir
description: Workers of Weir's scheduler, on a Postgres of yours
version: 0.3.0
appVersion: 0.3.0
