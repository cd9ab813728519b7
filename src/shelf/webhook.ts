// Builds the webhook request for a shelf event, and starts the worker process that delivers it.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { finished } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { readTextFile } from "../utils/fs.ts";
import type { ShelfContext } from "./context.ts";
import { createFileExclusively } from "./files.ts";
import { getHandoffStatus, getHolderAddress, getLastEvent, type Handoff, type RedactedHandoff } from "./handoff.ts";
import { createHandoffRedactor, redactHandoff } from "./redaction.ts";
import { logWebhookFailure, type WebhookRequest } from "./webhook-worker.ts";

const MAX_SECRET_BYTES = 1024;

/**
 * Returns the signing secret for the host of `url`, and creates it on first use. Each host has its own secret, so that
 * one receiver cannot forge requests to another. Throws if the secret file is malformed.
 */
export function getOrCreateWebhookSecret(dataDirectory: string, url: string): { path: string; secret: string } {
	const path = join(dataDirectory, "webhooks", `${new URL(url).host.replace(/[^\w.-]/g, "_")}.secret`);
	if (!existsSync(path)) createFileExclusively(path, `whsec_${randomBytes(32).toString("base64")}\n`);
	const secret = readTextFile(path, MAX_SECRET_BYTES).trim();
	if (/^whsec_[A-Za-z0-9+/]{32,}={0,2}$/.test(secret)) return { path, secret };
	throw new Error(`${path} must hold "whsec_" and at least 24 bytes in base64. Delete it to get a new secret.`);
}

function createWebhookBody(handoff: RedactedHandoff): string {
	const { id, title, project, author, to, note, parent, events } = handoff;
	const event = getLastEvent(handoff);
	const state = { status: getHandoffStatus(handoff), holder: getHolderAddress(handoff) };
	return JSON.stringify({
		type: `handoff.${event.type}`,
		timestamp: event.at,
		sequence: events.length,
		event,
		handoff: { id, title, project: project.name, author, to, note, parent, ...state },
	});
}

/** Starts a detached worker and writes `request` to its stdin, so that this process can exit during the delivery. */
async function spawnWebhookWorker(request: WebhookRequest): Promise<void> {
	const [jitiPath, workerPath] = [
		createRequire(import.meta.url).resolve("jiti"),
		fileURLToPath(new URL("webhook-worker.ts", import.meta.url)),
	];
	const script = `require(${JSON.stringify(jitiPath)}).createJiti(${JSON.stringify(workerPath)})(${JSON.stringify(workerPath)}).deliverWebhookFromStdin()`;
	const child = spawn(process.execPath, ["-e", script], {
		cwd: dirname(workerPath),
		// Pi's Bun executable runs a script only if BUN_BE_BUN is set.
		env: { ...process.env, BUN_BE_BUN: "1" },
		stdio: ["pipe", "ignore", "ignore"],
		detached: true,
		windowsHide: true,
	});
	await once(child, "spawn");
	child.unref();
	await finished(child.stdin.end(JSON.stringify(request)), { readable: false });
}

/** Posts the handoff's last event to `url`. Does not wait for the response. Logs a failure and never rejects. */
export async function postLastEvent(context: ShelfContext, url: string, handoff: Handoff): Promise<void> {
	const { dataDirectory } = context;
	const id = `${handoff.id}-${handoff.events.length}`;
	const logPath = join(dataDirectory, "webhooks", "failures.log");
	try {
		await spawnWebhookWorker({
			id,
			url,
			logPath,
			secret: getOrCreateWebhookSecret(dataDirectory, url).secret,
			body: createWebhookBody(redactHandoff(handoff, createHandoffRedactor(context, handoff, "local"))),
		});
	} catch (error) {
		logWebhookFailure({ id, logPath }, error);
	}
}
