CREATE SCHEMA IF NOT EXISTS git_fence;

CREATE TABLE IF NOT EXISTS git_fence.fence (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    format integer NOT NULL,
    resource text NOT NULL,
    token bigint,
    proof_hash bytea,
    holder text,
    claimed_at timestamptz
);

-- The mark itself. A row would not do: a REPEATABLE READ transaction would go on seeing its old
-- value, and updating one inside the check would break DROP INDEX CONCURRENTLY.
CREATE SEQUENCE IF NOT EXISTS git_fence.mark MINVALUE 0 START 0;

CREATE TABLE IF NOT EXISTS git_fence.migrations (
    version bigint PRIMARY KEY,
    name text NOT NULL,
    checksum text NOT NULL,
    down_sql text,
    applied_token bigint NOT NULL,
    holder text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    dirty boolean NOT NULL DEFAULT false
);

-- Fails unless this session has the present token and its proof. The shared lock lasts until the
-- transaction ends, so no takeover can come between this check and the commit.
CREATE OR REPLACE FUNCTION git_fence.require() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    presented bigint := substring(current_setting('git_fence.token', true) FROM '^[0-9]{1,16}$');
    proof bytea := sha256(convert_to(current_setting('git_fence.proof', true), 'UTF8'));
    mark bigint;
    fence git_fence.fence;
    cause text;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1717923427, 1);
    SELECT last_value INTO mark FROM git_fence.mark;
    SELECT * INTO fence FROM git_fence.fence;
    IF presented IS NULL THEN
        RAISE 'NO-LEASE: this database takes no schema change without a grant on %.', fence.resource
            USING ERRCODE = 'GF006',
            HINT = 'Run `git fence acquire` with that name, then run your tool under `git fence db run --`. '
                'If it is running under that already, the token did not reach this connection: make the tool add '
                'the variable PGOPTIONS to its own `options` (in Django, OPTIONS["options"]) or connect to '
                'FENCE_DATABASE_URL, and let it go round any connection pooler.';
    ELSIF presented < mark THEN
        cause := format('your token %s is stale: %s passed to token %s', presented, fence.resource, mark)
            || CASE WHEN fence.token = mark THEN format(' ("%s") at %s', fence.holder, fence.claimed_at) ELSE '' END;
    ELSIF (fence.token, fence.proof_hash) IS DISTINCT FROM (presented, proof) THEN
        cause := format('token %s with that proof is not this database''s present grant', presented);
    ELSE
        RETURN;
    END IF;
    RAISE 'FENCED: %.', cause USING ERRCODE = 'GF003',
        HINT = 'This is final. Do not retry, renumber or try another token. Your plan is out of date, and so is '
            'any memory you have of holding a lease. Read the present state with `git fence show`, and stop if '
            'it already meets your goal.';
END $$;

-- Raises the mark to this session's token, once no transaction under a lower one is open. The
-- token and proof come from settings, so that they stay out of the server's log of statements.
CREATE OR REPLACE FUNCTION git_fence.claim(new_holder text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    presented bigint := current_setting('git_fence.token');
    proof bytea := sha256(convert_to(current_setting('git_fence.proof'), 'UTF8'));
BEGIN
    IF presented > (SELECT coalesce(token, 0) FROM git_fence.fence) THEN
        PERFORM pg_advisory_xact_lock(1717923427, 1);
    END IF;
    IF presented < (SELECT last_value FROM git_fence.mark) THEN
        RETURN false;
    END IF;
    -- Writing the row also makes the commit flush the sequence, which alone it would not.
    PERFORM set_config('synchronous_commit', 'on', true);
    UPDATE git_fence.fence SET token = presented, proof_hash = proof, holder = new_holder, claimed_at = now()
        WHERE presented > coalesce(token, 0);
    IF FOUND THEN
        PERFORM setval('git_fence.mark', presented);
    END IF;
    RETURN EXISTS (SELECT FROM git_fence.fence WHERE token = presented AND proof_hash = proof);
END $$;

CREATE OR REPLACE FUNCTION git_fence.guard_record() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM git_fence.require();
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS guard ON git_fence.migrations;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON git_fence.migrations
    FOR EACH STATEMENT EXECUTE FUNCTION git_fence.guard_record();

GRANT USAGE ON SCHEMA git_fence TO PUBLIC;
GRANT SELECT (format, resource, token, holder, claimed_at) ON git_fence.fence TO PUBLIC;
GRANT SELECT ON git_fence.migrations TO PUBLIC;
REVOKE ALL ON FUNCTION git_fence.claim(text) FROM PUBLIC;
