FROM node:24-slim AS build
WORKDIR /src
COPY . .
# Installing also builds.
RUN npm ci && npm pack --ignore-scripts --pack-destination /tmp

# An installed package, so that a config module in /app can import 'bursar'.
FROM node:24-slim
WORKDIR /app
COPY --from=build /tmp/bursar-*.tgz /tmp/
RUN npm install --omit=dev /tmp/bursar-*.tgz && npm cache clean --force && install -d -o node -m 700 /data
USER node
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8787 BURSAR_DATA_DIR=/data
VOLUME /data
EXPOSE 8787
HEALTHCHECK --start-period=60s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/readyz`).then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["/app/node_modules/.bin/bursar"]
CMD ["serve"]
