// The forms that every endpoint shares: ids, times, errors, numbers and pages.
import { randomBytes } from 'node:crypto';

const ERROR_TYPES = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  409: 'conflict_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

export const newId = (prefix) => `${prefix}_01${randomBytes(11).toString('hex')}`;
export const newSecret = (prefix) => `${prefix}-${randomBytes(48).toString('base64url')}`;
export const now = () => new Date().toISOString();

export class ApiError extends Error {
  constructor(status, message, details) {
    super(message);
    this.status = status;
    this.details = details;
  }

  body(requestId) {
    const type =
      ERROR_TYPES[this.status] ?? (this.status < 500 ? 'invalid_request_error' : 'api_error');
    const error = { type, message: this.message, details: this.details };
    return { type: 'error', error, request_id: requestId };
  }
}

export function check(condition, message, status = 400) {
  if (!condition) throw new ApiError(status, message);
}

export function checkFields(value, allowed, where) {
  const isObject = typeof value === 'object' && value !== null && !Array.isArray(value);
  check(isObject, `${where}: must be an object`);
  for (const field of Object.keys(value))
    check(allowed.includes(field), `${where}.${field}: extra inputs are not permitted`);
}

/** A query parameter's value, or undefined if it is absent. */
export function integerParameter(query, name, least, most) {
  if (!query.has(name)) return undefined;
  const value = /^\d+$/.test(query.get(name)) ? Number(query.get(name)) : NaN;
  check(value >= least && value <= most, `${name}: must be an integer from ${least} to ${most}`);
  return value;
}

/** The cursor needs percent-encoding, so that a client which forgets that is caught. */
const cursorAfter = (item) => `page+${item.id}/=&`;

export function page(items, query, maxPageSize) {
  const limit = Math.min(integerParameter(query, 'limit', 1, 1000) ?? 20, maxPageSize);
  let start = 0;
  if (query.has('page')) {
    const cursor = query.get('page');
    start = items.findIndex((item) => cursorAfter(item) === cursor) + 1;
    check(start > 0, 'page: invalid cursor');
  }
  const data = items.slice(start, start + limit);
  return { data, next_page: start + limit < items.length ? cursorAfter(data.at(-1)) : null };
}
