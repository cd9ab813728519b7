// Identifies the process that owns a file, so that another process can tell whether a crash left the file behind.

import { createHash } from "node:crypto";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { hasErrorCode } from "./errors.ts";

/**
 * Returns the start time of process `pid`, which distinguishes it from a later process with the same id, or "ended" for
 * a zombie. Returns undefined without Linux's /proc, since other systems have no cheap way to read it.
 */
function readProcessStartTime(pid: number): string | undefined {
	try {
		const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
		const [state, ...fields] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
		return state === "Z" ? "ended" : fields[18];
	} catch {
		return undefined;
	}
}

/** Returns a hash of the scope in which process ids are valid: the host and, on Linux, the boot and the container. */
function getPidNamespaceId(): string {
	const [bootIdPath, pidNamespacePath] = ["/proc/sys/kernel/random/boot_id", "/proc/self/ns/pid"];
	const identifiers = [
		hostname(),
		existsSync(bootIdPath) && readFileSync(bootIdPath),
		existsSync(pidNamespacePath) && readlinkSync(pidNamespacePath),
	];
	return createHash("sha256").update(identifiers.join()).digest("hex").slice(0, 12);
}

const UNKNOWN_START_TIME = "0";
const PID_NAMESPACE_ID = getPidNamespaceId();

/** Identifies this process in the names of the files that it owns. */
export const OWNER_ID = `${process.pid}-${readProcessStartTime(process.pid) ?? UNKNOWN_START_TIME}-${PID_NAMESPACE_ID}`;

/**
 * Returns whether the process `ownerId` is running. Returns undefined if it belongs to another host, boot or container,
 * or if a process has its id and no start time shows whether it is the same one.
 */
export function isOwnerRunning(ownerId: string): boolean | undefined {
	// Owner ids from release 0.1.0 have no namespace id.
	const [pid, startTime, namespaceId = PID_NAMESPACE_ID] = ownerId.split("-");
	if (namespaceId !== PID_NAMESPACE_ID) return undefined;
	try {
		process.kill(Number(pid), 0);
	} catch (error) {
		if (!hasErrorCode(error, "EPERM")) return false;
	}
	const currentStartTime = readProcessStartTime(Number(pid));
	if (currentStartTime === "ended") return false;
	return currentStartTime === undefined || startTime === UNKNOWN_START_TIME
		? undefined
		: currentStartTime === startTime;
}
