# shellcheck shell=sh disable=SC2034 # See README.md.
FOLDER=shop/migrations
SCRIPTS='shop/migrations billing/migrations'

# Each model has a file of its own, so that git can merge two branches.
set_up() {
    django-admin startproject project .
    cat >project/settings.py <<'END'
import os
from urllib.parse import urlparse

url = urlparse(os.environ["DATABASE_URL"])
SECRET_KEY = "made-up"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["shop", "billing"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username,
                         "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port}}
END
    for app in shop billing; do
        mkdir -p $app/migrations $app/models
        touch $app/__init__.py $app/migrations/__init__.py
        printf '%s\n' 'import importlib, pkgutil' 'for module in pkgutil.iter_modules(__path__):' \
            '    importlib.import_module(f"{__name__}.{module.name}")' >$app/models/__init__.py
    done
}

# VERSION picks the app. A third of the time there is a model in each, and one refers to the other.
add() {
    model() {
        printf '%s\n' 'from django.db import models' "class M$2(models.Model):" "    $3" '    class Meta:' \
            "        db_table = '$2'" >"$1/models/$2.py"
    }
    refers_to() {
        echo "other = models.ForeignKey('shop.M$1', models.CASCADE)"
    }
    case $(($(echo "$2" | sed 's/^0*//') % 3)) in
    0) model billing "$1" 'count = models.IntegerField()' ;;
    1) model shop "$1" 'count = models.IntegerField()' && model billing "$1b" "$(refers_to "$1")" ;;
    2) model shop "$1" 'count = models.IntegerField()' ;;
    esac
    python manage.py makemigrations --no-header --name "$1"
}

migrate() {
    python manage.py migrate
}
