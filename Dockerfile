ARG BASE=node:22-bookworm-slim

FROM ${BASE} AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json rolldown.config.js ./
# The embedded engines are the only optional packages of our own. Omitting every optional one would also lose the
# native parts of the compiler and of LZ4.
RUN npm pkg delete optionalDependencies && npm ci --ignore-scripts
COPY spec spec
COPY connector connector
COPY scheduler scheduler
COPY migrations migrations
# Types are checked in CI, where the engines' own types are installed.
RUN npm run -s bundle && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
# Airbyte runs a connector as uid 1000, which Node's images have already given to another user.
RUN if id node >/dev/null 2>&1; then userdel node; fi \
  && groupadd --gid 1000 airbyte \
  && useradd --uid 1000 --gid 1000 --home-dir /airbyte --create-home airbyte
COPY --from=build /build/package.json /opt/weir/
COPY --from=build /build/node_modules /opt/weir/node_modules
COPY --from=build /build/dist/bin /opt/weir/bin
RUN ln -s /opt/weir/bin/connector.js /usr/local/bin/connector && ln -s /opt/weir/bin/scheduler.js /usr/local/bin/scheduler
USER 1000:1000
WORKDIR /airbyte
ENV AIRBYTE_ENTRYPOINT=/opt/weir/bin/connector.js
ENTRYPOINT ["/opt/weir/bin/connector.js"]
