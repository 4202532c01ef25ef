apiVersion: v2
name: weir
description: Workers of Weir's scheduler, on a Postgres of yours
version: 0.6.0
appVersion: 0.6.0
