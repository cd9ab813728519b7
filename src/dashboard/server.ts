// The dashboard's HTTP server: authentication, error responses and start-up.

import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { timingSafeEqual } from "hono/utils/buffer";
import type { ShelfContext, ShelfContextOptions } from "../shelf/context.ts";
import { BadRequestError, ConflictError, NotFoundError } from "../shelf/errors.ts";
import { getErrorMessage, hasErrorCode } from "../utils/errors.ts";
import { createApi } from "./api.ts";
import { OutdatedStateError, PendingSends } from "./confirmation.ts";
import { createPageRoutes } from "./pages.ts";
import { ShelfWatcher } from "./watcher.ts";

/**
 * Allowed `Host` headers. Rejecting other names prevents DNS rebinding. Any port is allowed, because a tunnel may use a
 * different one.
 */
const LOCAL_HOST_PATTERN = /^(?:127\.0\.0\.1|localhost)(?::\d+)?$/i;
const INVALID_TOKEN_MESSAGE =
	"The token is missing or is from an earlier run of the server. Use the address that `pi-handoff serve` printed.";

const securityHeaders = secureHeaders({ strictTransportSecurity: false, xFrameOptions: "DENY" });

/**
 * Checks the `Host` and `Origin` headers and the token. The token is a bearer token or, for GET and HEAD, a query
 * parameter. It is not a cookie, because browsers send cookies to every port of a host.
 */
function createAuthMiddleware(token: string): MiddlewareHandler {
	return async (context, next) => {
		context.header("Cache-Control", "no-store");
		context.header("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'");
		const { host = "", origin, authorization = "" } = context.req.header();
		if (!LOCAL_HOST_PATTERN.test(host)) return context.json({ error: "Only 127.0.0.1 and localhost are served." }, 403);
		if (origin !== undefined && origin !== `http://${host}`) {
			return context.json({ error: "Requests from other origins are refused." }, 403);
		}
		const queryToken = ["GET", "HEAD"].includes(context.req.method) ? context.req.query("token") : undefined;
		const requestToken = /^Bearer +(\S+)$/i.exec(authorization)?.[1] ?? queryToken ?? "";
		if (await timingSafeEqual(requestToken, token)) return next();
		context.header("WWW-Authenticate", "Bearer");
		return context.req.path === "/"
			? context.text(INVALID_TOKEN_MESSAGE, 401)
			: context.json({ error: INVALID_TOKEN_MESSAGE }, 401);
	};
}

const LOOPBACK_ADDRESS = "127.0.0.1";
const MAX_BODY_BYTES = 64 * 1024;

function getHttpStatus(error: Error) {
	// Hono throws an HTTPException only for a body that is not valid JSON or has another content type.
	if (error instanceof BadRequestError || error instanceof HTTPException) return 400;
	if (error instanceof NotFoundError) return 404;
	return error instanceof ConflictError ? 409 : 500;
}

/** The range of default ports. It ends below the ephemeral ports of Linux, macOS and Windows. */
const DEFAULT_PORTS = { first: 20_000, count: 12_000 };

/**
 * Derives a port from the project's directory. A browser stores drafts by origin, which includes the port, so they are
 * available after a restart only on the same port.
 */
function getDefaultPort({ dataDirectory, root, cwd }: ShelfContext): number {
	const digest = hash("sha256", `${dataDirectory}\0${root ?? cwd}`, "buffer");
	return DEFAULT_PORTS.first + (digest.readUInt32BE() % DEFAULT_PORTS.count);
}

/** Serves `app` on `port`, or on a free port if it is 0. Resolves to the port in use. */
async function listenOnPort(app: Hono, port: number): Promise<number> {
	const server = serve({ fetch: app.fetch, hostname: LOOPBACK_ADDRESS, port });
	await once(server, "listening").catch((error) => {
		throw hasErrorCode(error, "EADDRINUSE")
			? new Error(`Port ${port} is in use. Omit --port to use a free port.`, { cause: error })
			: error;
	});
	return (server.address() as AddressInfo).port;
}

/**
 * Starts the server on the loopback interface. A `requestedPort` of 0 selects the project's default port, or a free one
 * if that is unavailable. `openShelfContext` is called repeatedly, so that changes to the settings or the git user take
 * effect without a restart.
 */
export async function startDashboardServer(
	openShelfContext: (options?: ShelfContextOptions) => Promise<ShelfContext>,
	requestedPort: number,
): Promise<{ url: string; port: number; token: string }> {
	const token = randomBytes(24).toString("hex");
	const watcher = await ShelfWatcher.start(() => openShelfContext({ isBackground: true }));
	const pendingSends = new PendingSends();
	const rejectOversizedBody = () => {
		throw new BadRequestError(`The request is larger than ${MAX_BODY_BYTES} bytes.`);
	};
	const app = new Hono()
		.use(
			securityHeaders,
			createAuthMiddleware(token),
			bodyLimit({ maxSize: MAX_BODY_BYTES, onError: rejectOversizedBody }),
		)
		.route("/", createPageRoutes(watcher, pendingSends))
		.route(
			"/",
			createApi(openShelfContext, pendingSends, (handoff) => watcher.handleChange(handoff)),
		)
		.notFound((context) =>
			context.json({ error: `There is no ${context.req.method} ${context.req.path}. See /api/openapi.json.` }, 404),
		)
		.onError((error, context) => {
			const eventCount = error instanceof OutdatedStateError ? error.eventCount : undefined;
			return context.json({ error: getErrorMessage(error), eventCount }, getHttpStatus(error));
		});
	const port = requestedPort
		? await listenOnPort(app, requestedPort)
		: await listenOnPort(app, getDefaultPort(watcher.shelfContext)).catch(() => listenOnPort(app, 0));
	// Preloads the listings while the user opens the browser. Errors are ignored here and reported by the page.
	setImmediate(() => watcher.getSnapshot().catch(() => {}));
	return { url: `http://${LOOPBACK_ADDRESS}:${port}/?token=${token}`, port, token };
}
