-- A role that owned the fence could replace its check.
ALTER SCHEMA git_fence OWNER TO CURRENT_USER;
ALTER TABLE git_fence.fence OWNER TO CURRENT_USER;
ALTER TABLE git_fence.migrations OWNER TO CURRENT_USER;
ALTER SEQUENCE git_fence.mark OWNER TO CURRENT_USER;
ALTER FUNCTION git_fence.require OWNER TO CURRENT_USER;
ALTER FUNCTION git_fence.claim OWNER TO CURRENT_USER;
ALTER FUNCTION git_fence.guard_record OWNER TO CURRENT_USER;

CREATE SCHEMA IF NOT EXISTS git_fence_enforce;
CREATE TABLE IF NOT EXISTS git_fence_enforce.roles (name text PRIMARY KEY);
GRANT USAGE ON SCHEMA git_fence_enforce TO PUBLIC;
GRANT SELECT ON git_fence_enforce.roles TO PUBLIC;

-- Only at the end of a command is it known whether its objects were temporary, and failing there
-- rolls it back. A CONCURRENTLY command has committed by then, so it is checked at its start too.
CREATE OR REPLACE FUNCTION git_fence_enforce.guard() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_lasting boolean;
BEGIN
    IF NOT EXISTS (SELECT FROM git_fence_enforce.roles WHERE name IN (session_user::text, current_user::text)) THEN
        RETURN;
    ELSIF tg_event = 'ddl_command_start' THEN
        is_lasting := current_query() ~* '\mconcurrently\M';
    ELSIF tg_event = 'sql_drop' THEN
        is_lasting := EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE original AND NOT is_temporary);
    ELSE
        is_lasting := EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp');
    END IF;
    IF is_lasting THEN
        PERFORM git_fence.require();
    END IF;
END $$;

DROP EVENT TRIGGER IF EXISTS git_fence_start;
DROP EVENT TRIGGER IF EXISTS git_fence_drop;
DROP EVENT TRIGGER IF EXISTS git_fence_end;
CREATE EVENT TRIGGER git_fence_start ON ddl_command_start WHEN TAG IN ('CREATE INDEX', 'DROP INDEX', 'ALTER TABLE')
    EXECUTE FUNCTION git_fence_enforce.guard();
CREATE EVENT TRIGGER git_fence_drop ON sql_drop EXECUTE FUNCTION git_fence_enforce.guard();
CREATE EVENT TRIGGER git_fence_end ON ddl_command_end EXECUTE FUNCTION git_fence_enforce.guard();
